"""A plain NVRTC client. As a program it reads a job as JSON on stdin, and prints what each compile gave."""

import ctypes
import json
import locale
import os
import sys
from pathlib import Path
from typing import Any

OUTPUTS = ("PTX", "CUBIN", "LTOIR", "NVVM", "OptiXIR")
LINK_INPUTS = {"CUBIN": 1, "PTX": 2, "LTOIR": 3}
FLOAT_MODES = {"default": 0, "flush": 0x8040, "upward": 0x4000, "downward": 0x2000, "toward-zero": 0x6000}


def c_strings(texts: list[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))


class Program:
    def __init__(self, nvrtc: ctypes.CDLL, source: str, name: str = "k.cu", headers: dict[str, str] | None = None):
        self.nvrtc, self.handle, headers = nvrtc, ctypes.c_void_p(), headers or {}
        texts, names = c_strings(list(headers.values())), c_strings(list(headers))
        arguments = (os.fsencode(source), os.fsencode(name), len(headers), texts, names)
        if result := nvrtc.nvrtcCreateProgram(ctypes.byref(self.handle), *arguments):
            raise RuntimeError(f"nvrtcCreateProgram gave {result}")

    def add_name(self, expression: str) -> int:
        return int(self.nvrtc.nvrtcAddNameExpression(self.handle, expression.encode()))

    def compile(self, options: list[str]) -> int:
        return int(self.nvrtc.nvrtcCompileProgram(self.handle, len(options), c_strings(options)))

    def read(self, kind: str) -> bytes:
        size = ctypes.c_size_t()
        if hasattr(self.nvrtc, f"nvrtcGet{kind}"):
            getattr(self.nvrtc, f"nvrtcGet{kind}Size")(self.handle, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if size.value:
            getattr(self.nvrtc, f"nvrtcGet{kind}")(self.handle, buffer)
        return buffer.raw

    def lowered(self, expression: str) -> str | int:
        name = ctypes.c_char_p()
        result = int(self.nvrtc.nvrtcGetLoweredName(self.handle, expression.encode(), ctypes.byref(name)))
        return result or (name.value or b"").decode()

    def destroy(self) -> None:
        self.nvrtc.nvrtcDestroyProgram(ctypes.byref(self.handle))


class Link:
    """`release`, such as "12_0", picks the names that nvJitLink's header of that release binds."""

    def __init__(self, linker: ctypes.CDLL, options: list[str], release: str = ""):
        self.linker, self.release, self.handle = linker, release, ctypes.c_void_p()
        self.created = self.call("Create", ctypes.byref(self.handle), len(options), c_strings(options))

    def call(self, name: str, *arguments: Any) -> int:
        spelled = f"__nvJitLink{name}_{self.release}" if self.release else f"nvJitLink{name}"
        return int(getattr(self.linker, spelled)(*arguments))

    def add(self, kind: str, data: bytes, name: str = "part") -> int:
        return self.call("AddData", self.handle, LINK_INPUTS[kind], data, ctypes.c_size_t(len(data)), name.encode())

    def add_file(self, kind: str, path: str) -> int:
        return self.call("AddFile", self.handle, LINK_INPUTS[kind], os.fsencode(path))

    def complete(self) -> int:
        return self.call("Complete", self.handle)

    def read(self, kind: str) -> bytes:
        size = ctypes.c_size_t()
        self.call(f"Get{kind}Size", self.handle, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        if size.value:
            self.call(f"Get{kind}", self.handle, buffer)
        return buffer.raw[: size.value]

    def destroy(self) -> None:
        self.call("Destroy", ctypes.byref(self.handle))


def load(library: str | Path, with_builtins: bool = True) -> ctypes.CDLL:
    for builtins in Path(library).parent.glob("libnvrtc-builtins.so.*") if with_builtins else []:
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(library))


def float_mode(add: int = 0) -> int:
    """Sets these bits of x86-64's MXCSR, and returns its control part."""
    libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(state)
    if add:
        state[7] |= add
        libm.fesetenv(state)
    return int(state[7]) & ~0x3F


def thread_state() -> list[str | int]:
    thread = [locale.nl_langinfo(locale.CODESET), locale.nl_langinfo(locale.RADIXCHAR)]
    return [*thread, locale.setlocale(locale.LC_ALL), float_mode()]


def run(nvrtc: ctypes.CDLL, step: dict[str, Any]) -> dict[str, Any]:
    if "cwd" in step:
        os.chdir(step["cwd"])
    os.environ.update(step.get("env", {}))
    program = Program(nvrtc, step["source"], step.get("name", "k.cu"), step.get("headers"))
    names = step.get("names", [])
    for expression in names:
        program.add_name(expression)
    before = thread_state()
    result = program.compile(step.get("options", []))
    if "then_options" in step:
        result = program.compile(step["then_options"])
    seen = {
        "result": result,
        "log": os.fsdecode(program.read("ProgramLog").removesuffix(b"\0")),
        "images": {kind: program.read(kind).decode("latin-1") for kind in OUTPUTS if result == 0},
        "lowered": [program.lowered(expression) for expression in [*names, "never_added"] if result == 0],
        "late_name": program.add_name("late"),
        "state_kept": thread_state() == before,
    }
    program.destroy()
    return seen


def in_a_child(nvrtc: ctypes.CDLL, step: dict[str, Any]) -> None:
    """So that NVRTC has no memory of earlier compiles."""
    if not (child := os.fork()):
        print(json.dumps(run(nvrtc, step)), flush=True)
        os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        sys.exit(f"the compile ended with {status}")


def main() -> None:
    """Given a library, it stays, and answers a step on each line."""
    if len(sys.argv) > 1:
        nvrtc = load(sys.argv[1])
        for line in sys.stdin:
            in_a_child(nvrtc, json.loads(line))
        return
    job = json.load(sys.stdin)
    nvrtc = load(job["library"], job.get("load_builtins", True))
    locale.setlocale(locale.LC_ALL, job.get("locale", "C"))
    float_mode(FLOAT_MODES[job.get("float_mode", "default")])
    if "threads" in job:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(job["threads"]) as pool:
            return json.dump(list(pool.map(lambda step: run(nvrtc, step), job["steps"])), sys.stdout)
    json.dump([run(nvrtc, step) for step in job["steps"]], sys.stdout)


if __name__ == "__main__":
    main()
