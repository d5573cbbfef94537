"""Prints the source of CuPy's own elementwise kernels as JSON. It needs CuPy on the path, and no GPU."""

import importlib
import json
import sys
from typing import Any

MODULES = ["cupy", "cupyx.scipy.special"]
C_TYPES = {"e": "half", "f": "float", "d": "double", "i": "int", "l": "long long", "?": "bool", "B": "unsigned char"}


def source(function: Any, operation: Any) -> str | None:
    numpy = importlib.import_module("numpy")
    kinds = [numpy.dtype(kind).char for kind in (*operation.in_types, *operation.out_types)]
    if not operation.routine or not set(kinds) <= C_TYPES.keys():
        return None
    names = [*(f"in{n}" for n in range(function.nin)), *(f"out{n}" for n in range(function.nout))]
    # CuPy's own float16 is a float in arithmetic.
    types = "".join(
        f"typedef {C_TYPES[kind.replace('e', 'f')]} {name}_type;\n" for name, kind in zip(names, kinds, strict=True)
    )
    parameters = ", ".join(f"{C_TYPES[kind]}* all_{name}" for name, kind in zip(names, kinds, strict=True))
    loads = "".join(f"  {name}_type {name} = all_{name}[threadIdx.x];\n" for name in names)
    stores = "".join(f"  all_{name}[threadIdx.x] = {name};\n" for name in names[function.nin :])
    head = "#include <cuda_fp16.h>\n" * ("e" in kinds) + "#include <cupy/math_constants.h>\n"
    body = f"{loads}  {function._loop_prep};\n  {{ {operation.routine}; }}\n{stores}"
    return f'{head}{types}{function._preamble}\nextern "C" __global__ void k({parameters}) {{\n{body}}}\n'


def main() -> None:
    ufunc = importlib.import_module("cupy").ufunc
    found = [value for module in MODULES for value in vars(importlib.import_module(module)).values()]
    kernels = {}
    for number, (name, function) in enumerate(sorted({f.name: f for f in found if isinstance(f, ufunc)}.items())):
        sources = [text for operation in function._ops.ops if (text := source(function, operation))]
        if sources:
            kernels[name] = sources[number % len(sources)]
    json.dump(kernels, sys.stdout)


if __name__ == "__main__":
    main()
