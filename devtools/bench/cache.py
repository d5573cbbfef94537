"""What the cache saves, and what a miss costs."""

import ctypes.util
import importlib.util
import json
import shutil
import subprocess
import sys
import time
from typing import Any

from ..sandbox import read_journal
from ..store import ROOT
from .rig import CUB, TRIVIAL, Rig

CUPY_SCRIPT = """
import cupy
for kind in ("float32", "float64", "int32", "complex64"):
    values = cupy.arange(1, 65).astype(kind)
    for name in "sin cos exp log sqrt tanh square negative absolute sum prod mean cumsum isnan".split():
        getattr(cupy, name)(values).get()
"""


def hits(rig: Rig) -> None:
    def once(source: str, guarded: bool, **env: Any) -> float:
        return rig.figures("compile", "1", rig.nvrtc, source, *rig.options, guarded=guarded, **env)[0]

    def cached(source: str) -> float:
        return once(source, True, CUGUARD_CACHE="cache")

    cached(CUB), cached(TRIVIAL)
    bare, hit, trivial = rig.in_turns(9, lambda: once(CUB, False), lambda: cached(CUB), lambda: cached(TRIVIAL))
    rig.show(
        f"a hit on the CUB kernel ({hit * 1e3:.1f} ms against {bare * 1e3:.0f} ms bare)", bare / hit, "x", least=200
    )
    rig.show("a hit on the trivial kernel", trivial * 1e3, "ms", 1)
    if not ctypes.util.find_library("cuda"):
        return rig.skip("a hit on the CUB kernel, against NVRTC's own cache", "that cache needs a driver")
    # The second compile of a process, so that starting the driver is not held against NVRTC.
    arguments = ["compile", "2", str(rig.nvrtc), CUB, *rig.options]
    (own,) = rig.in_turns(3, lambda: rig.figures(*arguments, guarded=False, CUDA_CACHE_DISABLE=None)[1])
    rig.show(f"a hit on the CUB kernel, against NVRTC's own cache ({own * 1e3:.0f} ms)", own / hit, "x", least=100)


def misses(rig: Rig) -> None:
    rig.show_ratios(
        "a miss on the trivial kernel, against bare", rig.ratios(TRIVIAL, 300, CUGUARD_CACHE="misses"), 1.03
    )
    ratios = rig.on_spare_cores(lambda worker: worker.ratios(CUB, 20, CUGUARD_CACHE="misses"))
    rig.show_ratios("a miss on the CUB kernel, against bare", ratios, 1.03)
    steps = [{"source": f"{TRIVIAL} // {number}"} for number in range(20)]
    job = rig.box.write("job.json", json.dumps({"library": str(rig.nvrtc), "steps": steps}))
    env = rig.box.environment(**rig.env, CUGUARD_CACHE=rig.box.folder / "crowd", CUGUARD_JOURNAL=rig.box.folder / "all")
    crowd = 'for _ in $(seq 16); do "$0" "$1" <"$2" >/dev/null & done; wait'
    subprocess.run(["sh", "-c", crowd, sys.executable, ROOT / "devtools/client.py", job], env=env, check=True)
    records = read_journal(rig.box.folder / "all")
    compiled = sum(record["cache"]["state"] != "hit" for record in records)
    rig.show(f"real compiles of {len(records)}, by 16 cold processes with 20 kernels", compiled, "", 20)


def cupy(rig: Rig) -> None:
    if not importlib.util.find_spec("cupy") or not ctypes.util.find_library("cuda"):
        return rig.skip("the CuPy script", "it needs CuPy and a GPU")

    def script(guarded: bool, keep_cupy_s: bool = False) -> float:
        if not keep_cupy_s:
            shutil.rmtree(rig.box.folder / "cupy", ignore_errors=True)
        env = {"PYTHONDONTWRITEBYTECODE": None, "PYTHONPYCACHEPREFIX": rig.box.folder / "pyc", "CUPY_CACHE_DIR": "cupy"}
        began = time.perf_counter()
        rig.run(sys.executable, "-c", CUPY_SCRIPT, guarded=guarded, CUGUARD_CACHE="cache", **env)
        return time.perf_counter() - began

    script(True)
    cold, kernels = script(False), len(list((rig.box.folder / "cupy").iterdir()))
    ours, cupy_s = rig.in_turns(5, lambda: script(True), lambda: script(False, keep_cupy_s=True))
    rig.show(f"the CuPy script, {kernels} kernels ({ours:.2f} s against {cold:.1f} s cold)", cold / ours, "x", least=10)
    rig.show(f"the same, against CuPy's own warm cache ({cupy_s:.2f} s)", ours / cupy_s, "x", 1.25)
