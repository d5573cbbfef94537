"""Includes that used to be implicit: the repair under real releases of nvcc, and when it must not be made."""

import json
import subprocess

import pytest
from kernels import kernel

from devtools import compilers, store

RULE = "implicit-include"
CUBIN = "-arch=sm_80", "-cubin", "k.cu"


def cubin_of(box, nvcc, source, *options):
    box.write("k.cu", source)
    assert box.run(nvcc, *CUBIN, *options, "-o", "manual.cubin", guarded=False).status == 0
    return (box.folder / "manual.cubin").read_bytes()


@pytest.mark.parametrize(
    ("code", "headers"),
    [
        (kernel("*out = FLT_MAX;"), ["cfloat"]),
        ("struct Pool { uint32_t* slots; std::uintptr_t base; };\n" + kernel("*out = sizeof(Pool);"), ["cstdint"]),
        (
            'std::optional<int> some;\nvoid f() { std::cout << DBL_MAX; throw std::runtime_error("x"); }\n',
            ["cfloat", "iostream", "optional", "stdexcept"],
        ),
        ("#include <iosfwd>\nvoid f() { std::ostringstream text; }\n", ["sstream"]),
        ("void f() { std::this_thread::yield(); }\n", ["thread"]),
        ("using namespace std;\nint f(int* p) { return accumulate(p, p + 2, 0); }\n", ["numeric"]),
        ("namespace glm { typedef unsigned uint32_t; }\nuint32_t size;\n", ["cstdint"]),
        ("#define __CUDACC__\n#define _GNU_SOURCE 1\n#define THRUST_UNUSED\nfloat most = FLT_MAX;\n", ["cfloat"]),
        (
            "#ifndef FLT_EPSILON\n#define FLT_EPSILON 1.192092896e-07F\n#endif\n" + kernel("*out = FLT_MAX;"),
            ["cfloat"],
        ),
        ("#include <cwchar>\nuint32_t size;\n", ["cstdint"]),
        ("#if 0\n#define _GLIBCXX_DEBUG\n#endif\nstd::vector<int> some;\n", ["vector"]),
    ],
)
def test_one_retry_gives_the_code_of_the_manual_fix(code, headers, nvcc, box):
    box.write("k.cu", code)
    run = box.run(nvcc, *CUBIN)
    assert (run.status, run.rules, len(run.record["retries"])) == (0, [RULE], 1), run.stderr
    listed = ", ".join(f"<{header}>" for header in headers)
    assert run.record["findings"][0]["repair"] == f"included {listed}"
    manual = "".join(f"#include <{header}>\n" for header in headers) + code
    assert (box.folder / "k.cubin").read_bytes() == cubin_of(box, nvcc, manual)


@pytest.mark.full
def test_a_release_that_does_not_name_the_incomplete_type(box):
    box.write("k.cu", "#include <iosfwd>\nvoid f() { std::ofstream file; }\n")
    run = box.run(compilers.nvcc("12.0"), *CUBIN)
    assert (run.status, run.rules) == (0, [RULE]) and "<fstream>" in run.said


@pytest.mark.full
def test_an_algorithm_and_a_policy_of_thrust_at_once(nvcc, box):
    box.write("k.cu", "#include <thrust/version.h>\nvoid f(int* p) { thrust::reverse(thrust::host, p, p + 2); }\n")
    run = box.run(nvcc, *CUBIN)
    assert (run.status, run.rules, len(run.record["retries"])) == (0, [RULE], 1), run.stderr
    assert "<thrust/execution_policy.h>, <thrust/reverse.h>" in run.said


@pytest.mark.parametrize(
    ("macro", "anchor", "used", "header"),
    [
        ("_GLIBCXX_CONCEPT_CHECKS 1", "cstddef", "std::vector<int>", "vector"),
        pytest.param(
            "THRUST_WRAPPED_NAMESPACE own",
            "thrust/pair.h",
            "own::thrust::device_ptr<int>",
            "thrust/device_ptr.h",
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_header_goes_after_the_macro_that_configures_it(macro, anchor, used, header, nvcc, box):
    start, code = f"#define {macro}\n#include <{anchor}>\n", kernel(f"*out = sizeof({used});")
    box.write("k.cu", start + code)
    run = box.run(nvcc, *CUBIN, "-MD")
    assert run.status == 0 and f"included <{header}> after <{anchor}>" in run.stderr, run.stderr
    assert "overlays" not in (box.folder / "k.d").read_text()
    assert (box.folder / "k.cubin").read_bytes() == cubin_of(box, nvcc, f"{start}#include <{header}>\n{code}")


@pytest.mark.parametrize(
    ("code", "doubt"),
    [
        ("#define _GLIBCXX_DEBUG\nstd::vector<int>* some;\n", "defines _GLIBCXX_DEBUG"),
        ("#ifndef __CUDA_ARCH__\n#define _GLIBCXX_DEBUG\n#endif\nstd::vector<int>* some;\n", "defines _GLIBCXX_DEBUG"),
        ("#if __CUDA_ARCH__ == 750\n#define _GLIBCXX_DEBUG\n#endif\nstd::vector<int>* some;\n", "_GLIBCXX_DEBUG"),
        ("#ifdef SMALL\n#define FLT_MAX 1e9f\n#endif\nfloat most = FLT_MAX;\n", "FLT_MAX of its own"),
        ("#ifdef SMALL\nconstexpr float FLT_MAX = 1e9f;\n#endif\nfloat most = FLT_MAX;\n", "FLT_MAX of its own"),
        ("#ifdef SMALL\nenum { UINT8_MAX = 100 };\n#endif\nint most = UINT8_MAX;\n", "UINT8_MAX of its own"),
        ("float f(\n#ifdef SMALL\nfloat FLT_MAX\n#endif\n) { return FLT_MAX; }\n", "FLT_MAX of its own"),
        ('#ifdef SMALL\n#include "small.h"\n#endif\nfloat most = FLT_MAX;\n', "FLT_MAX of its own"),
        ("#ifndef FLT_MIN\n#define FLT_MIN 1e-3f\n#endif\nfloat most = FLT_MAX;\n", "own definition of FLT_MIN"),
        (
            "#ifdef FLT_MIN\n#define TINY FLT_MIN\n#else\n#define TINY 1e-3f\n#endif\nfloat most = FLT_MAX;\n",
            "own definition of TINY",
        ),
        (
            "using namespace std;\nnamespace own { int gcd(int, int) { return 1; } }\nint one = gcd(4, 2);\n",
            "gcd of its own",
        ),
    ],
)
def test_a_doubt_needs_consent(code, doubt, nvcc, box):
    box.write("k.cu", code)
    box.write("small.h", "#define FLT_MAX 65504.f\n")
    command = nvcc, "-gencode=arch=compute_75,code=sm_75", "-gencode=arch=compute_80,code=sm_80", "-fatbin", "k.cu"
    run = box.run(*command)
    assert run.status != 0 and doubt in run.said and not (box.folder / "k.fatbin").exists(), run.stderr
    assert box.run(*command, env={"CUGUARD_ASSUME": RULE}).status == 0


@pytest.mark.parametrize(
    ("source", "header", "is_own"),
    [
        ("my-packages/ops/k.cu", "my-packages/ops/limits.cuh", True),
        ("site-packages/ops/csrc/k.cu", "site-packages/ops/include/limits.cuh", True),
        ("site-packages/ops/csrc/k.cu", "site-packages/torch/include/limits.cuh", False),
    ],
)
def test_a_header_is_the_projects_wherever_the_project_lies(source, header, is_own, nvcc, box):
    header = box.write(header, "#ifndef FLT_MIN\n#define FLT_MIN 1e-3f\n#endif\n")
    source = box.write(source, f'#include "{header}"\nfloat most = FLT_MAX;\n')
    run = box.run(nvcc, "-arch=sm_75", "-cubin", source)
    assert (run.status != 0, "own definition of FLT_MIN" in run.said) == (is_own, is_own), run.stderr


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("std::optional<int> some;\n", ["-std=c++14"]),
        ("std::vectr<int> some;\n", []),
        ("using namespace std;\nint f() { return count; }\n", []),
        ("int f(int* p) { return accumulate(p, p + 2, 0); }\n", []),
    ],
)
def test_other_mistakes_are_not_blamed_on_an_include(code, options, nvcc, box):
    box.write("k.cu", code)
    run = box.run(nvcc, *CUBIN, *options)
    assert run.status != 0 and RULE not in run.rules, run.stderr


def test_a_disabled_thrust_policy_is_not_repaired_under_another_name(nvcc, box):
    box.write("k.cu", "namespace thrust {}\nvoid f() { (void)thrust::device; }\nfloat most = FLT_MAX;\n")
    run = box.run(nvcc, *CUBIN, env={"CUGUARD_DISABLE": "thrust-policy"})
    assert run.status != 0 and "execution_policy" not in run.said and "<cfloat>" in run.said


def test_following_the_advice_for_a_log_of_plain_gxx_compiles(box, cuguard):
    code = (
        "#include <iosfwd>\nuint8_t byte;\nstd::array<int, 2> two;\nstruct Text { std::stringstream all; };\n"
        'void f(int* p) { assert(p); printf("%f", FLT_MAX); std::sort(p, p + std::numeric_limits<char>::max()); }\n'
    )
    command = ["g++", "-std=c++17", "-fsyntax-only", "-xc++", "-"]
    box.write("build.log", subprocess.run(command, input=code, text=True, capture_output=True).stderr)
    [finding] = json.loads(cuguard("explain", "--json", "build.log").stdout)["findings"]
    headers = ["algorithm", "array", "cassert", "cfloat", "cstdint", "cstdio", "limits", "sstream"]
    assert finding["advice"].startswith("include " + ", ".join(f"<{header}>" for header in headers))
    fixed = "".join(f"#include <{header}>\n" for header in headers) + code
    subprocess.run(command, input=fixed, text=True, check=True)


@pytest.mark.full
def test_the_table_has_only_names_that_thrust_and_cub_declare(nvcc, box):
    def has_13_0(releases):
        spans = [[tuple(map(int, end.split("."))) for end in span.split("-")] for span in releases.split(",")]
        return any(first <= (13, 0) <= last for first, last in spans)

    rows = [line.split() for line in (store.ROOT / "src/cuda/facts/declared.txt").read_text().splitlines()[1:]]
    homes = {name: header for name, releases, header, _ in rows if releases != "-" and has_13_0(releases)}
    namespaces = {"thrust::cuda", "thrust::placeholders", "thrust::random"}
    includes = "".join(f"#include <{header}>\n" for header in sorted(set(homes.values())))
    uses = "".join(
        f"namespace n{number} {{ using {'namespace ' * (name in namespaces)}{name}; }}\n"
        for number, name in enumerate(homes)
    )
    box.write("k.cu", includes + uses)
    run = box.run(nvcc, "-w", "-cuda", "k.cu", guarded=False)
    assert len(homes) > 300 and run.status == 0, run.stderr
