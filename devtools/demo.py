"""A cudarc program loads NVRTC 11.8 and passes it the CUDA 12.1 headers, as happens when two installs meet."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .store import BUILD, GUARD, toolkit


def main() -> int:
    old, new = toolkit("11.8"), toolkit("12.1")
    with tempfile.TemporaryDirectory() as names:
        # cudarc asks for a name that the wheel does not have.
        Path(names, "libnvrtc.so").symlink_to(old.nvrtc)
        search_path = [names, str(old.nvrtc.parent), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        environment = os.environ | {"LD_LIBRARY_PATH": ":".join(search_path)}

        def run(shown: str, **more: str) -> int:
            print(f"\n$ {shown}", flush=True)
            return subprocess.run([BUILD / "release/examples/demo", new.includes[0]], env=environment | more).returncode

        bare, guarded = run("demo"), run("LD_PRELOAD=libcuguard.so demo", LD_PRELOAD=str(GUARD))
    return 0 if (bare, guarded) == (1, 0) else 1


if __name__ == "__main__":
    sys.exit(main())
