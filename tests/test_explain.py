"""cuguard explain: the same rules, from a log alone."""

import json

import pytest

from devtools.cases import Case
from devtools.store import ROOT

REAL_LOGS = {
    "headers/bf16-newer-than-nvrtc": "nv-target",
    "headers/builtins-13-0-no-runpath": "builtins-missing",
    "headers/cccl13-cub": "missing-header",
    "headers/skew-fp8-13-on-12": "header-mismatch",
    "toolchain/arch-sm100-on-12-4": "arch-too-new",
    "toolchain/bf16-include-behind-arch-guard": "missing-declaration",
    "toolchain/cccl-atomic-moved": "cuda-atomic-moved",
    "toolchain/cccl-debug-broken-module": "debug-broken-module",
    "toolchain/cccl-private-header-renamed": "cccl-header-renamed",
    "toolchain/dialect-cxx11-cccl3": "dialect-too-old",
    "toolchain/dialect-template-lambda": "source-dialect",
    "toolchain/option-ffast-math": "numeric-option",
    "toolchain/option-relaxed-constexpr": "nvcc-option",
    "toolchain/source-cub-umbrella": "umbrella-header",
    "toolchain/std-iostream": "host-header",
    "toolchain/std-stdint-h": "standard-header",
    "toolchain/std-usr-include": "system-header",
    "harmless/source-bad-literal": None,
}
WRAPPINGS = [
    lambda log: log.replace("\n", "\r\n"),
    lambda log: log.replace(" ", "\u00a0"),
    lambda log: log.replace("error", "\x1b[01;31merror\x1b[0m"),
    lambda log: "".join(f"2026-01-02T03:04:05.678Z [rank3]: {line}\n" for line in log.splitlines()),
    lambda log: "".join(f" 7: [1,0]<stderr>:{line}\n" for line in log.splitlines()),
    lambda log: (
        f"Traceback (most recent call last):\n  File 'a.py', line 1\ncupy.cuda.compiler.CompileException: {log}"
    ),
    lambda log: json.dumps({"message": "compile error\n" + log}),
]
SCAN = '/cuda/include/cub/agent/{}(345): error: const variable "items" requires an initializer\n'


@pytest.fixture
def explain(cuguard):
    def run(log, *flags):
        finished = cuguard("explain", "--json", *flags, input=log)
        findings = json.loads(finished.stdout)["findings"]
        assert finished.status == (0 if findings else 1)
        return findings

    return run


def rules(findings):
    return [finding["rule"] for finding in findings]


@pytest.mark.parametrize("case", REAL_LOGS)
def test_a_real_log_however_it_was_wrapped(case, explain, box, toolkit):
    log = Case(ROOT / f"tests/cases/{case}.toml", box, toolkit).compile(guarded=False).log
    findings = explain(log)
    assert rules(findings)[:1] == ([REAL_LOGS[case]] if REAL_LOGS[case] else [])
    assert all(explain(wrap(log)) == findings for wrap in WRAPPINGS)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (SCAN.format("agent_scan.cuh"), ["thrust-const-scan"]),
        (SCAN.format("my_scan.cuh"), []),
        ('a.cu(3): error: namespace "thrust" has no member "device"', ["thrust-policy"]),
        ('a.cu(3): error: namespace "thrust" has no member "devise"', []),
        ("    nvcc fatal   : Unsupported gpu architecture 'compute_120'", ["arch-too-new"]),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_35'", ["arch-too-old"]),
        ("options: -arch=sm_61\nnvrtc: error: invalid value for --gpu-architecture (-arch)", ["arch-too-old"]),
        (
            "[ 5%] Building CUDA object k.o\nk.cu:1:10: fatal error: cub/cub.cuh: No such file or directory",
            ["missing-header"],
        ),
        ("[ 5%] Building CUDA object k.o\nk.cu:1:10: fatal error: vector: No such file or directory", []),
        ("ERROR 4 in nvvmAddNVVMContainerToProgram, may need newer version of nvJitLink library", ["lto-too-new"]),
        ("CUDADriverError: CUDA_ERROR_UNSUPPORTED_PTX_VERSION", ["ptx-too-new"]),
        ("RuntimeError: CUDA error: no kernel image is available for execution on the device", ["wrong-gpu"]),
        ("", []),
    ],
)
def test_other_tools_logs(log, expected, explain):
    assert rules(explain(log)) == expected


def test_each_failure_in_a_long_log_is_explained_once(explain):
    failure = 'k.cu(1): catastrophic error: cannot open source file "{}"\nCompilation terminated.\n'
    findings = explain(failure.format("cuda_fp16.h") * 2000 + failure.format("iostream"), "--cuda", "12.4")
    assert rules(findings) == ["missing-header", "host-header"] and "runtime-cu12==12.4" in findings[0]["advice"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding, cuguard, box):
    (box.folder / "log.txt").write_text("nvrtc: error: unrecognized option -ffast-math found\r\n", encoding)
    assert cuguard("explain", "log.txt").stdout.startswith("[numeric-option]")
    assert cuguard("explain", "gone.txt").status == 2
