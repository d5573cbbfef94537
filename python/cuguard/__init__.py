"""Guards a Python process that is already running, such as a notebook's kernel.

import cuguard
cuguard.install()  # before CuPy, PyTorch and the like
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import subprocess
import warnings
from pathlib import Path

__all__ = ["TooLateWarning", "install", "library_path"]

_in_time: bool | None = None


class TooLateWarning(RuntimeWarning):
    """NVRTC was loaded before the guard, so some compiles may pass it by."""


def library_path() -> Path:
    """The path of libcuguard.so, as LD_PRELOAD takes it."""
    return Path(__file__).resolve().with_name("libcuguard.so")


def _loaded(prefix: str) -> list[str]:
    paths = (line.split(None, 5)[-1] for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines())
    return sorted({path for path in paths if os.path.basename(path).startswith(prefix) and "builtins" not in path})


def _start_helper() -> None:
    """Where this fails the program still runs, and the library says that it has no helper."""
    if not (os.environ.get("CUGUARD_CACHE_REMOTE") or os.environ.get("CUGUARD_WORKERS")):
        return
    # pip puts the command in the bin folder of the same install, which a notebook's PATH often lacks.
    places = [str(folder / "bin") for folder in list(library_path().parents)[:5]]
    command = shutil.which("cuguard", path=os.pathsep.join([*places, os.environ.get("PATH", os.defpath)]))
    if command:
        with contextlib.suppress(OSError):
            subprocess.run([command, "serve", "--start-for", str(os.getpid())], capture_output=True, check=False)


def install() -> bool:
    """Guard this process, and return whether that came in time for every compile.

    The settings are the CUGUARD_* variables, as they are at the first compile. Processes that this one
    starts afresh are not guarded. It starts the helper if CUGUARD_CACHE_REMOTE or CUGUARD_WORKERS is set by now.
    Calling it again, or under `cuguard run`, changes nothing else.
    """
    global _in_time
    _start_helper()
    if _in_time is None:
        preloaded = bool(_loaded("libcuguard"))
        earlier = [] if preloaded else _loaded("libnvrtc")
        if not preloaded:
            ctypes.CDLL(str(library_path()), mode=os.RTLD_GLOBAL | os.RTLD_NOW)
        _in_time = not earlier
        if earlier:
            warnings.warn(
                f"cuguard.install() came too late: {earlier[0]} is already loaded, and a library that has looked up "
                "its functions bypasses the guard. Restart, and call it before importing any GPU library.",
                TooLateWarning,
                stacklevel=2,
            )
    return _in_time
