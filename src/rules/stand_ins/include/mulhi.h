// The high half of a product, under the names that it had up to CUDA 11.
#ifndef CUGUARD_MULHI_H
#define CUGUARD_MULHI_H

#define CUGUARD_HIGH_HALF(name, type)                                                                        \
  __device__ __forceinline__ type name(type a, type b) { return __##name(a, b); }                            \
  __device__ __forceinline__ unsigned type name(unsigned type a, unsigned type b) { return __u##name(a, b); } \
  __device__ __forceinline__ unsigned type name(type a, unsigned type b) { return __u##name(a, b); }         \
  __device__ __forceinline__ unsigned type name(unsigned type a, type b) { return __u##name(a, b); }
CUGUARD_HIGH_HALF(mulhi, int)
CUGUARD_HIGH_HALF(mul64hi, long long)
#undef CUGUARD_HIGH_HALF

#endif
