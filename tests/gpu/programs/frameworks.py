"""Small jobs for each framework. The first argument names one."""

import ctypes
import hashlib
import locale
import os
import random
import sys
import tempfile

HALF = '#include <cuda_fp16.h>\nextern "C" __global__ void k(float* out) { *out = __half2float(__float2half(2.75f)); }'
TORCH_SPECIAL = """
airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 digamma entr erfc erfcx erfinv exp2 gammaln i0 i0e i1 i1e log_ndtr
modified_bessel_i0 modified_bessel_i1 modified_bessel_k0 modified_bessel_k1 ndtri scaled_modified_bessel_k0
scaled_modified_bessel_k1 sinc spherical_bessel_j0
"""
CUPY_FUNCTIONS = """
sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh exp expm1 log log1p log2 log10 sqrt square negative
absolute sign rint reciprocal isnan isfinite conj angle sum prod max min argmax argmin mean var std cumsum cumprod
any all count_nonzero nansum diff flip sinc cbrt floor ceil trunc degrees
"""


def show(array):
    print(hashlib.sha256(array.tobytes()).hexdigest()[:16])


def cupy_kernels(part, parts):
    import cupy
    import numpy

    # CuPy's random folder is in each program's name, and so in the code of each assert.
    tempfile._get_candidate_names()._rng, tempfile._name_sequence._rng_pid = random.Random(part), os.getpid()
    for name in CUPY_FUNCTIONS.split()[int(part) :: int(parts)]:
        for kind in ("float16", "float32", "float64", "int32", "uint8"):
            show(getattr(cupy, name)(cupy.asarray(numpy.linspace(0.1, 3, 64).astype(kind))).get())


def torch_kernels(part, parts):
    import torch

    for name in TORCH_SPECIAL.split()[int(part) :: int(parts)]:
        for kind in (torch.float32, torch.float64, torch.int32):
            show(getattr(torch.special, name)(torch.linspace(0.1, 3, 64).to("cuda", kind)).cpu().numpy())


def cudnn_attention():
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 4, 128, 64).to("cuda", torch.float16)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        show(torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True).cpu().numpy())


def cuda_core():
    import cupy
    from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    source = 'extern "C" __global__ void k(float* out) { out[threadIdx.x] = sqrtf(threadIdx.x); }'
    kernel = Program(source, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("k")
    out = cupy.empty(32, "float32")
    launch(device.create_stream(), LaunchConfig(grid=1, block=32), kernel, out.data.ptr)
    device.sync()
    show(out.get())


def cuda_core_link():
    import cupy
    from cuda.core import Device, LaunchConfig, Linker, LinkerOptions, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    arch = {"arch": f"sm_{device.arch}", "link_time_optimization": True}
    sources = [
        '__device__ float f(int); extern "C" __global__ void k(float* out) { out[threadIdx.x] = f(threadIdx.x); }',
        "__device__ float f(int x) { return sqrtf(x); }",
    ]
    parts = [Program(source, "c++", ProgramOptions(**arch)).compile("ltoir") for source in sources]
    kernel, out = Linker(*parts, options=LinkerOptions(**arch)).link("cubin").get_kernel("k"), cupy.empty(32, "float32")
    launch(device.create_stream(), LaunchConfig(grid=1, block=32), kernel, out.data.ptr)
    device.sync()
    show(out.get())


def cupy_threads():
    from concurrent.futures import ThreadPoolExecutor

    import cupy

    def value(number):
        out = cupy.asarray([-1.0], "float32")
        cupy.RawKernel(HALF.replace("2.75f", f"{number}.f"), "k")((1,), (1,), (out,))
        return float(out.get()[0])

    with ThreadPoolExecutor(8) as pool:
        print(list(pool.map(value, range(8))))


def jax_matmul():
    import jax
    import numpy

    matrix = jax.random.normal(jax.random.key(0), (8, 8))
    print(matrix.device.platform, numpy.asarray(jax.jit(lambda m: jax.numpy.tanh(m + m.T))(matrix)).round(4).sum())


def run_with_cupy(make_kernel):
    import cupy

    out = cupy.asarray([0.0], "float32")
    try:
        make_kernel(cupy)((1,), (1,), (out,))
        print(out.get()[0])
    except cupy.cuda.compiler.CompileException:
        print("does not compile")


def cupy_without_headers():
    def make_kernel(cupy):
        module = cupy.cuda.Module()
        module.load(cupy.cuda.compiler.compile_using_nvrtc(HALF)[0])
        return module.get_function("k")

    run_with_cupy(make_kernel)


def cupy_with_headers(folder):
    run_with_cupy(lambda cupy: cupy.RawKernel("#include <cooperative_groups.h>\n" + HALF, "k", (f"-I{folder}",)))


def cupy_in_german():
    locale.setlocale(locale.LC_ALL, "de_DE.UTF-8")
    source = (
        'extern "C" __global__ void k(float* out) { float x = *out; asm("add.f32 %0, %0, 2.75;" : "+f"(x)); *out = x; }'
    )
    run_with_cupy(lambda cupy: cupy.RawKernel(source, "k"))


def cupy_on_old_nvrtc():
    ctypes.CDLL(os.environ["POSER"])
    import cupy

    out = cupy.asarray([0.0] * 32, "float32")
    source = 'extern "C" __global__ void k(float* out) { out[threadIdx.x] = 3.f * threadIdx.x + 1; }'
    try:
        cupy.RawKernel(source, "k")((1,), (32,), (out,))
    except cupy.cuda.compiler.CompileException:
        return print("does not compile")
    print("right" if out.get().tolist() == [3.0 * n + 1 for n in range(32)] else out)


def torch_on_old_nvrtc():
    ctypes.CDLL(os.environ["POSER"])
    import torch

    values = torch.linspace(0.1, 3, 64)
    try:
        pairs = [
            (function(values.cuda()).cpu(), function(values)) for function in (torch.special.i0, torch.special.erfcx)
        ]
    except RuntimeError as error:
        return print("does not compile" if "gpu-architecture" in str(error) else error)
    print("right" if all(torch.allclose(*pair) for pair in pairs) else pairs)


def cubin_of_old_nvrtc(library):
    import cupy

    from devtools import client

    cupy.cuda.runtime.free(0)
    body = "".join(f"float v{n} = out[{n}];" for n in range(60)) + "".join(
        f"out[v{n} > 0] += v{59 - n};" for n in range(60)
    )
    source = f'__constant__ int unused = 7; extern "C" __global__ void k(volatile float* out) {{ {body} }}'

    def load(*options):
        program, module = client.Program(client.load(library), source), cupy.cuda.Module()
        assert program.compile(["-arch=sm_90", *options]) == 0
        module.load(cubin := program.read("CUBIN"))
        return cubin, module, cupy.cuda.driver.funcGetAttribute(4, module.get_function("k").ptr)

    (cubin, module, capped), (_, _, free) = load("--maxrregcount=32"), load()
    unused = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(module.get_global_var("unused"), 4, module), 0)
    print(cubin[:4], capped <= 32 < free, cupy.ndarray(1, "int32", unused).get()[0])


def after_flush_denormal():
    import cupy
    import torch

    out = cupy.asarray([1.0], "float32")
    assert torch.set_flush_denormal(True)
    cupy.RawKernel('extern "C" __global__ void k(float* out) { *out = expf(-95.f); }', "k")((1,), (1,), (out,))
    torch.set_flush_denormal(False)
    print(f"{out.get()[0]:.4g}")


globals()[sys.argv[1]](*sys.argv[2:])
