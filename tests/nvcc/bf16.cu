// The include that stopped torchao below sm_80.
#include <cuda_fp16.h>
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
#include <cuda_bf16.h>
#endif

__global__ void widen(const __nv_bfloat16* in, float* out) { *out = __bfloat162float(*in); }
