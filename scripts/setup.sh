# shellcheck shell=bash
# Sourced by the other scripts. It leaves the shell in the checkout, with what they share.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
store=${CUGUARD_DEV_STORE:-$HOME/.cache/cuguard-dev}

# Each argument is a command or a file, a colon, and the Debian package that has it.
need() {
  local pair missing=() sudo=()
  for pair; do
    command -v "${pair%:*}" >/dev/null || [ -e "${pair%:*}" ] || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Install what Debian calls: ${missing[*]}" >&2
    exit 1
  fi
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy "${missing[@]}"
}

need_rust() {
  need cc:build-essential
  if ! command -v cargo >/dev/null; then
    echo "Install Rust 1.88 or later first: https://rustup.rs" >&2
    exit 1
  fi
}

# Puts a Python environment of this name first on PATH. The other arguments go to pip.
use_python() {
  local name=$1 venv
  shift
  need python3:python3
  python3 -c 'import ensurepip' 2>/dev/null || need /usr/share/doc/python3-venv:python3-venv
  if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "The development scripts need Python 3.11 or later." >&2
    exit 1
  fi
  venv=$store/venv-$name-$(python3 -c 'import sys; print(sys.implementation.cache_tag)')
  [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
  [ $# = 0 ] || "$venv/bin/pip" install -q "$@"
  PATH=$venv/bin:$PATH
}
