"""The stand-ins for standard headers say what the host compiler's headers say."""

import re
import subprocess

import pytest
from kernels import ARCH, kernel

from devtools.store import ROOT

C_HEADERS = ["stdint.h", "stddef.h", "limits.h", "float.h", "math.h", "stdlib.h"]
CXX_HEADERS = ["cstdint", "cstddef", "climits", "cfloat", "cmath", "limits", "type_traits", "utility", "algorithm"]
STAND_INS = "".join((ROOT / "src/rules/stand_ins/include" / name).read_text() for name in C_HEADERS)
MACROS = sorted(set(re.findall(r"^#define ((?!CUGUARD)[A-Z][A-Z0-9_]+) ", STAND_INS, re.M)))
NOT_CONSTANT_IN_OLD_NVRTC = {"INFINITY", "NAN", "HUGE_VAL", "HUGE_VALF"}
INTEGERS = [f"{u}int{kind}{bits}_t" for u in ("", "u") for kind in ("", "_least") for bits in (8, 16, 32, 64)]
INTEGERS += ["intptr_t", "uintptr_t", "intmax_t", "uintmax_t", "size_t", "ptrdiff_t"]
# libcu++ chooses these for itself.
FAST_INTEGERS = [f"{u}int_fast{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [
    "bool",
    "char",
    "signed char",
    "unsigned short",
    "int",
    "unsigned",
    "long",
    "unsigned long long",
    "float",
    "double",
]
TYPES = [*NUMBERS, "const int", "int*", "int&", "int[3]", "void", "Plain", "Choice", "int(int)", "char32_t"]
TRAITS = "integral floating_point arithmetic signed unsigned const pointer reference array void enum class function"
PRELUDE = "struct Plain { char a; double b; }; enum Choice { one };\n"


def expressions(own):
    macros = [name for name in MACROS if name not in NOT_CONSTANT_IN_OLD_NVRTC]
    yield from macros
    yield from (f"sizeof({name})" for name in macros if own)
    for name in INTEGERS + (FAST_INTEGERS if own else []):
        yield from (f"sizeof(std::{name})", f"{name}(-1) > 0")
    yield from ("offsetof(Plain, b)", "UINT64_C(1) << 40", "std::max(2, 3)", "std::make_index_sequence<5>::size()")
    for name in NUMBERS:
        members = "min() max() lowest() epsilon() denorm_min() digits digits10 max_digits10 is_signed has_infinity"
        yield from (f"std::numeric_limits<{name}>::{member}" for member in members.split())
    for name in TYPES:
        yield from (f"std::is_{trait}<{name}>::value" for trait in TRAITS.split())
        for change in ("decay", "remove_cv", "remove_pointer", "remove_reference"):
            yield f"std::is_same<std::{change}<{name}>::type, int>::value"
    yield from ("sizeof(std::common_type<char, short, float>::type)", "std::make_unsigned<char>::type(-1)")
    if own:
        yield "std::is_same<int64_t, long>::value"


def host_s_values(box, expressions):
    """Each as a literal that loses nothing."""
    lines = "".join(f"show(+({expression}));\n" for expression in expressions)
    show = 'template <class T> void show(T v) { if (std::is_floating_point<T>::value) printf("%.17e\\n", double(v));'
    show += ' else if (v < 0) printf("(%lldLL - 1)\\n", (long long)v + 1);'
    show += ' else printf("%lluULL\\n", (unsigned long long)v); }'
    includes = "".join(f"#include <{header}>\n" for header in [*C_HEADERS, *CXX_HEADERS, "cstdio"])
    source = box.write("host.cpp", f"{includes}{PRELUDE}{show}\nint main() {{\n{lines}}}\n")
    subprocess.run(["c++", "-std=c++17", "-w", source, "-o", box.folder / "host"], check=True)
    return box.run(box.folder / "host", guarded=False).stdout.splitlines()


@pytest.mark.parametrize("version", ["11.8", "12.1", "12.4", "12.6", "12.9", "13.0", "13.5"])
@pytest.mark.parametrize("own", [True, False], ids=["stand-ins", "libcu++"])
def test_values_and_sizes_are_the_host_s(version, own, box, toolkit, alone):
    asked = list(expressions(own))
    checks = [
        f'static_assert(({e}) == {value}, "{e}");' for e, value in zip(asked, host_s_values(box, asked), strict=True)
    ]
    source = kernel(PRELUDE + "\n".join(checks), *C_HEADERS, *CXX_HEADERS)
    library, flags = (alone(version), []) if own else (toolkit(version).nvrtc, toolkit(version).flags)
    run = box.compile(library, source, [ARCH, "-std=c++17", "-w", *flags])
    assert run.result == 0, run.log
    # The CCCL wheel of 12.1 lacks libcu++'s headers.
    assert ("forwarded standard headers to libcu++" in run.stderr) == (not own and version != "12.1")


@pytest.mark.parametrize("version", ["11.8", "12.1", "13.0"])
def test_infinity_and_nan_have_the_host_s_bits(version, box, alone):
    body = "out[0] = INFINITY; out[1] = NAN; out[2] = -HUGE_VAL; out[3] = std::sqrt(out[4]) + std::log2(8);"
    run = box.compile(alone(version), kernel(body, "cmath"), [ARCH, "-std=c++14"])
    assert run.log == "" and all(bits in run.code for bits in (b"2139095040", b"2143289344", b"-8388608"))


@pytest.mark.parametrize("version", ["11.8", "12.6", "13.0"])
def test_stand_ins_get_along_with_the_toolkit_s_headers(version, box, toolkit):
    headers = [
        "stdint.h",
        "math.h",
        "assert.h",
        "cstdio",
        "cstring",
        "cooperative_groups.h",
        "cuda_fp16.h",
        "tuple",
        "array",
    ]
    body = "std::array<uint64_t, 2> a{}; assert(out); *out = std::get<0>(std::make_tuple(a[0], M_PI));"
    run = box.compile(toolkit(version).nvrtc, kernel(body, *headers), [ARCH, "-std=c++17", *toolkit(version).flags])
    assert (run.result, run.log) == (0, "")
