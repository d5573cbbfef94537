"""Makes what tests/gpu needs from the network, so that the GPU machine itself may be offline."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from .cases import FILES, Case
from .sandbox import Compiled, Sandbox
from .store import BUILD, COMMAND, ROOT, locales, nvcc, toolkit

KIT = BUILD / "gpu-kit"
NEWEST_PTX_SOURCE = 'extern "C" __global__ void k(float* out) { out[threadIdx.x] = 3.0f * threadIdx.x + 1.0f; }'


def save(compiled: Compiled, name: str) -> None:
    for kind in ("PTX", "CUBIN"):
        (KIT / "images" / f"{name}.{kind.lower()}").write_bytes(compiled.image(kind))


def main() -> None:
    shutil.rmtree(KIT, ignore_errors=True)
    (KIT / "images").mkdir(parents=True)
    for file in FILES:
        with tempfile.TemporaryDirectory() as scratch:
            case = Case(file, Sandbox(Path(scratch)), toolkit)
            if case.keys["expect"] in ("repair", "correct") and "fixed" in case.keys:
                save(case.compile(guarded=True), f"{file.stem}.guarded")
                save(case.compile(guarded=False, fix=case.keys["fixed"][0]), f"{file.stem}.fixed")
    with tempfile.TemporaryDirectory() as scratch:
        box = Sandbox(Path(scratch))
        save(box.compile(toolkit("13.5").nvrtc, NEWEST_PTX_SOURCE, ["-arch=sm_75"], guarded=False), "newest")
    scan = ROOT / "tests/nvcc/scan.cu"
    subprocess.run(
        [COMMAND, "wrap", nvcc(), "-arch=sm_80", "-Xcompiler=-static-libstdc++", scan, "-o", KIT / "scan"], check=True
    )

    # A store of its own, with no more than the GPU tests and the demo load.
    shutil.copytree(locales(), KIT / "locales")
    for version, parts in [
        ("11.7", ["cuda_nvrtc"]),
        ("11.8", ["cuda_nvrtc", "cuda_runtime"]),
        ("12.1", ["cuda_runtime"]),
    ]:
        for part in parts:
            shutil.copytree(toolkit(version).root / part, KIT / "toolkits" / version / "nvidia" / part)
        (KIT / "toolkits" / f"{version}.done").touch()


if __name__ == "__main__":
    main()
