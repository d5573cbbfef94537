"""Fetches the headers of PyTorch and pybind11 that tests compile against."""

import subprocess
import sys
import zipfile
from pathlib import Path

from .store import made_once, wheels


def torch_headers(release: str, *, with_cuda: bool = False) -> Path:
    """PyTorch's include folder. The wheel for macOS is a tenth of the size of the one for Linux, but lacks THC."""

    def unpack(folder: Path) -> None:
        download = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--dest", str(folder)]
        system = "manylinux_2_28_x86_64" if with_cuda else "macosx_15_0_arm64"
        platform = [f"--platform={system}", "--python-version=3.11"]
        subprocess.run([*download, *platform, f"torch=={release}"], check=True)
        wheel = next(folder.glob("*.whl"))
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if name.startswith("torch/include/")])
        wheel.unlink()

    return made_once(f"torch-{'cuda-' if with_cuda else ''}headers-{release}", unpack) / "torch/include"


def pybind11_headers(release: str) -> Path:
    return wheels(f"pybind11-{release}", [f"pybind11=={release}"]) / "pybind11/include"
