"""The table of patches against real headers, and other headers that an old package misses."""

import os
import re
import shutil
import sysconfig

import pytest
from kernels import kernel

from devtools import store
from devtools.frameworks import pybind11_headers, torch_headers

PYTHON = f"-I{sysconfig.get_paths()['include']}"
BINDING = "#include <pybind11/pybind11.h>\n" + kernel("*out = __LINE__;")
GARBLED = "return caster.operator typename make_caster<T>::template cast_op_type<T>();"
# Tensor's own header takes half a minute to compile. type() returns this class.
DISPATCH = """#include <ATen/Dispatch.h>
#include <ATen/core/DeprecatedTypeProperties.h>
template <typename T> __global__ void twice(T* out) { *out += *out; }
void run(const at::DeprecatedTypeProperties& type, void* out) {
  AT_DISPATCH_FLOATING_TYPES(ARGUMENT, "twice", [&] { twice<<<1, 1>>>((scalar_t*)out); });
  AT_DISPATCH_SWITCH(ARGUMENT, "twice", AT_DISPATCH_CASE(at::kInt, [&] { twice<<<1, 1>>>((scalar_t*)out); }));
}
"""
CHECK = '#include <c10/util/Exception.h>\nvoid check(int n) { AT_CHECK(n > 0, "n is ", n); }\n'


def names_only_originals(box, header):
    listed = [box.folder / word for word in (box.folder / "k.d").read_text().partition(":")[2].split() if word != "\\"]
    return header.resolve() in [path.resolve() for path in listed] and not any("overlays" in p.parts for p in listed)


@pytest.mark.full
@pytest.mark.parametrize(("copy", "flag"), [("2.10.4", "-I"), ("torch", "-isystem=")])
def test_cast_op_is_mended_however_it_is_reached(copy, flag, box):
    original = torch_headers("2.1.2") if copy == "torch" else pybind11_headers(copy)
    # g++ resolves a link in a system folder if the target's path is the shorter one, as it is here.
    header = box.place("i/pybind11", original / "pybind11") / "cast.h"
    box.write("k.cu", BINDING)
    run = box.run(store.nvcc(), "-std=c++17", f"{flag}i", PYTHON, "-c", "k.cu", "-MD")
    assert (run.status, run.rules) == (0, ["pybind11-cast-op"]), run.stderr
    assert names_only_originals(box, header) and GARBLED in header.read_text()


def fake_pybind11(box, body):
    box.write("i/pybind11/cast.h", f"#pragma once\n{body}\n")
    box.write("i/pybind11/detail/init.h", '#include "../cast.h"\n')


CASTER = """template <typename T> struct type_caster { template <typename U> using cast_op_type = U; operator T(); };
template <typename T> struct intrinsic_type { using type = T; };
template <typename T> using intrinsic_t = typename intrinsic_type<T>::type;
template <typename T> using make_caster = type_caster<intrinsic_t<T>>;
template <typename T> typename make_caster<T>::template cast_op_type<T> cast_op(make_caster<T>& caster) {
%s
}"""


@pytest.mark.parametrize(
    ("line", "include", "retries"),
    [
        (GARBLED, "<pybind11/detail/init.h>", [0]),
        (GARBLED.replace("return ", "return  "), "<pybind11/detail/init.h>", []),
        (GARBLED, '"i/pybind11/cast.h"', [1]),
    ],
    ids=["relative include", "another text", "past the overlay"],
)
def test_a_patch_that_cannot_apply_still_explains(line, include, retries, box):
    fake_pybind11(box, CASTER % line)
    box.write("k.cu", f"#include {include}\n")
    run = box.run(store.nvcc(), "-isystem", "i", "-c", "k.cu")
    assert run.rules == ["pybind11-cast-op"], run.stderr
    assert [retry["result"] for retry in run.record["retries"]] == retries and (run.status == 0) == (retries == [0])


@pytest.mark.full
@pytest.mark.parametrize(("release", "options"), [("2.6.0", ["-I"]), ("2.16.0", ["-std=c++20", "-isystem"])])
def test_dispatch_on_type_gives_the_code_of_scalar_type(release, options, nvcc, box):
    box.write("k.cu", DISPATCH)
    command = nvcc, *options, torch_headers(release), "-cubin", "k.cu"
    run = box.run(*command, "-DARGUMENT=type", "-MD")
    assert (run.status, run.rules) == (0, ["torch-dispatch-type"]), run.stderr
    assert names_only_originals(box, torch_headers(release) / "ATen/Dispatch.h")
    box.run(*command, "-DARGUMENT=type.scalarType()", "-o", "fixed.cubin", guarded=False)
    assert (box.folder / "k.cubin").read_bytes() == (box.folder / "fixed.cubin").read_bytes()


@pytest.mark.full
def test_at_check_is_torch_check_again(nvcc, box):
    box.write("k.cu", CHECK + "int main() { check(1); try { check(-7); } catch (const char* m) { puts(m); } }\n")
    # This file stands in for the function of libc10 through which a failed check throws.
    fail = "namespace c10::detail { void torchCheckFail(const char*, const char*, uint32_t, const std::string& m) "
    box.write("fail.cpp", f"#include <cstdint>\n#include <string>\n{fail}{{ throw (new std::string(m))->c_str(); }} }}")
    run = box.run(nvcc, f"-I{torch_headers('2.6.0')}", "-c", "k.cu")
    assert (run.status, run.rules) == (0, ["torch-removed-api"]), run.stderr
    library = f"-L{nvcc.parent.parent / 'lib'}"
    assert box.run(nvcc, library, "k.o", "fail.cpp", guarded=False).status == 0
    assert box.run("./a.out", guarded=False).stdout == "n is -7\n"


ATOMICS = """#include <THC/THCAtomics.cuh>
namespace at { __device__ float lowest() { return -inf; } }
__global__ void k(float* out) { gpuAtomicAdd(out, at::lowest()); out[1] = at::numeric_limits<float>::max(); }
void run(at::Tensor out) { k<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(out.data_ptr<float>()); }
"""


def installed_torch(box, release):
    """Returns the flag for PyTorch's headers, in a place that marks them as no part of the project."""
    include = box.place("site-packages/torch") / "include"
    shutil.copytree(torch_headers(release, with_cuda=True), include, copy_function=os.symlink)
    return f"-I{include}"


# PyTorch 2.7 still has at::inf in a header, and 2.11 has it nowhere.
@pytest.mark.full
@pytest.mark.parametrize("release", ["2.7.1", "2.11.0"])
def test_what_thc_atomics_brought_along_gives_the_code_of_the_advice(release, nvcc, box):
    box.write("k.cu", ATOMICS)
    command = nvcc, installed_torch(box, release), "-cubin", "k.cu"
    run = box.run(*command)
    assert (run.status, run.rules) == (0, ["torch-removed-api"]), run.stderr
    advice = run.record["findings"][0]["advice"]
    assert "write INFINITY for inf" in advice
    includes = "".join(f"#include {header}\n" for header in re.findall("<.*?>", advice))
    box.write("k.cu", includes + ATOMICS.replace("-inf", "-INFINITY"))
    assert box.run(*command, "-o", "fixed.cubin", guarded=False).status == 0
    assert (box.folder / "k.cubin").read_bytes() == (box.folder / "fixed.cubin").read_bytes()


@pytest.mark.full
@pytest.mark.parametrize(
    ("header", "name", "retries"), [("ATen/cuda/Atomic.cuh", "inf", 0), ("THC/THCAtomics.cuh", "at::lowets", 1)]
)
def test_thc_atomics_is_not_blamed_for_another_fault(header, name, retries, nvcc, box):
    box.write("k.cu", f"#include <{header}>\nnamespace at {{ float lowest() {{ return -{name}; }} }}\n")
    run = box.run(nvcc, installed_torch(box, "2.11.0"), "-ptx", "k.cu")
    assert (run.status != 0, run.rules, len(run.record["retries"])) == (True, [], retries), run.stderr


@pytest.mark.full
@pytest.mark.parametrize("skipped", ["constexpr float big = 1e9, inf(1e10);", "#include <own_inf.h>"])
def test_an_inf_of_the_project_is_not_replaced(skipped, nvcc, box):
    box.write("other/own_inf.h", "#define inf 1e10\n")
    box.write("include/limits.cuh", f"#include <THC/THCAtomics.cuh>\n#ifdef CLAMP\n{skipped}\n#endif\n")
    box.write("k.cu", "#include <limits.cuh>\nnamespace at { float lowest() { return -inf; } }\n")
    run = box.run(nvcc, installed_torch(box, "2.11.0"), "-Iinclude", "-Iother", "-cubin", "k.cu")
    assert run.status != 0 and "may have its own inf" in run.said, run.stderr
    assert not (box.folder / "k.cubin").exists()


@pytest.mark.full
def test_thc_atomics_is_mended_in_quotes_behind_other_headers(nvcc, box):
    box.write("util/common.cuh", '#include "THC/THCAtomics.cuh"\n')
    box.write("include/helper.cuh", '#include "common.cuh"\n')
    code = "using Tensor = at::Tensor;\nusing namespace at::cuda;\nvoid f(cublasHandle_t) { getCurrentCUDAStream(); }"
    box.write("k.cu", f'#include "helper.cuh"\n#ifndef NO_CUDA\n{code}\n#endif\n')
    # This file stands in for the header of cuBLAS, whose wheel has 400 MB.
    box.write("util/cublas_v2.h", "typedef struct cublasContext* cublasHandle_t;\n")
    run = box.run(nvcc, installed_torch(box, "2.11.0"), "-Iinclude", "-Iutil", "-ptx", "k.cu")
    assert (run.status, run.rules) == (0, ["torch-removed-api"]), run.stderr


@pytest.mark.full
@pytest.mark.parametrize(
    ("code", "name"),
    [("void f(at::Tensor x) {\n  x.contigous();\n}", "at::Tensor"), ("THCNumerics<float> n;", "THCNumerics")],
)
def test_thc_is_named_where_no_repair_is_enough(code, name, nvcc, box):
    box.write("k.cu", f"#include <THC/THCAtomics.cuh>\n{code}\n")
    run = box.run(nvcc, installed_torch(box, "2.11.0"), "-ptx", "k.cu")
    assert run.status != 0 and f"the code uses {name}," in run.said, run.stderr


@pytest.mark.full
def test_a_standard_name_gets_its_own_header_and_not_all_of_aten(nvcc, box):
    box.write("k.cu", "#include <THC/THCAtomics.cuh>\nstd::unordered_set<int> seen;\nstd::deque<int> waiting;\n")
    run = box.run(nvcc, installed_torch(box, "2.11.0"), "-ptx", "k.cu")
    assert (run.status, run.rules) == (0, ["implicit-include"]), run.stderr


@pytest.mark.full
def test_a_header_in_quotes_is_mended_too(nvcc, box):
    box.write("k.cu", CHECK.replace("<c10/util/Exception.h>", '"c10/util/Exception.h"'))
    run = box.run(nvcc, f"-I{torch_headers('2.6.0')}", "-ptx", "k.cu")
    assert (run.status, run.rules) == (0, ["torch-removed-api"]), run.stderr


@pytest.mark.parametrize("source", ["void f() { AT_CHECK(1); }", "#include <THC/THCAtomics.cuh>"])
def test_pytorch_is_not_blamed_where_it_is_not_on_the_path(source, nvcc, box):
    box.write("k.cu", source + "\n")
    run = box.run(nvcc, "-ptx", "k.cu")
    assert run.status != 0 and run.rules == []


@pytest.mark.parametrize(
    ("release", "dialect", "source", "rule", "words"),
    [
        ("2.6.0", 17, "#include <THC/THC.h>\n", "torch-removed-api", "C10_CUDA_CHECK"),
        ("2.6.0", 17, CHECK, "torch-removed-api", "TORCH_CHECK"),
        pytest.param(
            *("2.6.0", 17, DISPATCH.replace("<<<1, 1>>>", "").replace("__global__", "").replace("ARGUMENT", "type")),
            *("torch-dispatch-type", "scalar_type()"),
            marks=pytest.mark.full,
        ),
    ],
    ids=["THC", "AT_CHECK", "AT_DISPATCH"],
)
def test_the_log_of_gxx_is_explained(release, dialect, source, rule, words, cuguard, box):
    box.write("k.cpp", source)
    command = "g++", f"-std=c++{dialect}", f"-I{torch_headers(release)}", "-fsyntax-only", "k.cpp"
    said = cuguard("explain", input=box.run(*command, guarded=False).stderr).stdout
    assert said.startswith(f"[{rule}]") and words in said, said


@pytest.mark.parametrize(("release", "old", "new"), [("2.6.0", 14, 17), ("2.16.0", 17, 20)])
def test_a_dialect_that_is_too_old_for_pytorch_is_named(release, old, new, nvcc, cuguard, box):
    box.write("k.cu", "#include <ATen/ATen.h>\n")
    options = f"-I{torch_headers(release)}", f"-std=c++{old}"
    run = box.run(nvcc, *options, "-c", "k.cu")
    assert run.rules == ["dialect-too-old"] and not run.record["retries"]
    assert f"PyTorch's headers need C++{new}, and the compile is in C++{old}" in run.said
    log = box.run("g++", *options, "-xc++", "-E", "k.cu", "-o", "k.ii", guarded=False).stderr
    assert f"-std=c++{new} for both" in cuguard("explain", input=log).stdout
    assert box.run("g++", *options, f"-std=c++{new}", "-xc++", "-E", "k.cu", "-o", "k.ii", guarded=False).status == 0


@pytest.mark.parametrize(("release", "is_repaired"), [(13020, True), (12090, False)])
def test_a_library_header_comes_from_a_named_release_of_the_same_major(release, is_repaired, nvcc, box):
    box.write("other/include/cuda_runtime_api.h", f"#define CUDART_VERSION {release}\n#error another runtime\n")
    box.write("other/include/curand.h", '#include "cuda_runtime_api.h"\n#define SEED 4711\n')
    box.write("k.cu", kernel("*out = SEED;", "curand.h"))
    run = box.run(nvcc, "-ptx", "k.cu", env={"CUGUARD_TOOLKITS": box.folder / "other"})
    assert (run.status == 0, run.rules) == (is_repaired, ["missing-header"]), run.stderr


@pytest.mark.parametrize(("header", "release"), [("cuda_fp4.h", "12.8"), ("cuda/std/mdspan", "12.2")])
def test_the_release_that_brought_a_header_is_named(header, release, cuguard, box):
    box.write("k.cu", f"#include <{header}>\n")
    run = box.run(store.nvcc(), "-ptx", "k.cu")
    assert f"CUDA {release}" in run.said
    log = f"k.cu:1:10: fatal error: {header}: No such file or directory"
    assert f"came with CUDA {release}" in cuguard("explain", input=log).stdout
