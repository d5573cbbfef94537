"""Small jobs for each framework. The first argument names one."""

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


globals()[sys.argv[1]](*sys.argv[2:])
