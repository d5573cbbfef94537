"""Sources that many tests compile."""

ARCH = "-arch=sm_80"


def kernel(body, *includes):
    lines = "".join(f"#include <{header}>\n" for header in includes)
    return f'{lines}extern "C" __global__ void k(float* out) {{\n{body}\n}}\n'


PLAIN = kernel("out[0] = 1;")
TYPO = kernel("out[0] = no_such_name;")
USES_VALUE = '#include "value.h"\n' + kernel("*out = VALUE;")
FP16 = kernel("out[0] = __half2float(__float2half(out[1]));", "cuda_fp16.h")
BF16 = kernel("out[0] = __bfloat162float(__float2bfloat16(out[1]));", "cuda_bf16.h")
FP8 = kernel(
    "__nv_fp8_e4m3 q; q.__x = __nv_cvt_float_to_fp8(out[1], __NV_NOSAT, __NV_E4M3); *out = q.__x;", "cuda_fp8.h"
)
GROUPS = kernel("out[0] = cooperative_groups::this_thread_block().thread_rank();", "cooperative_groups.h")
LIMITS = kernel("out[0] = cuda::std::numeric_limits<short>::max();", "cuda/std/limits")
MMA = kernel("nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> a; *out = a.num_elements;", "mma.h")
ATOMIC = kernel("cuda::atomic_ref<float, cuda::thread_scope_device>(out[0]).store(1);", "cuda/atomic")
INLINE_PTX = kernel('float x = out[0]; asm("add.f32 %0, %0, 2.75;" : "+f"(x)); out[0] = x;')
SLOW = kernel("\n".join(f"out[{n}] = sinf(out[{n + 1}]);" for n in range(100)))
