// The target macros that the fp16 and bf16 headers of CUDA 12 and later expect. Under NVRTC all code is
// device code for one known target, so each condition is a plain 0 or 1.
#ifndef CUGUARD_NV_TARGET_H
#define CUGUARD_NV_TARGET_H

#if __cplusplus >= 201103L && __has_include(<nv/target>)
#include <nv/target>
#else

#define NV_ANY_TARGET 1
#define NV_IS_DEVICE 1
#define NV_IS_HOST 0
#if __CUDA_ARCH__ >= 350
#define NV_PROVIDES_SM_35 1
#else
#define NV_PROVIDES_SM_35 0
#endif
#if __CUDA_ARCH__ >= 500
#define NV_PROVIDES_SM_50 1
#else
#define NV_PROVIDES_SM_50 0
#endif
#if __CUDA_ARCH__ >= 530
#define NV_PROVIDES_SM_53 1
#else
#define NV_PROVIDES_SM_53 0
#endif
#if __CUDA_ARCH__ >= 600
#define NV_PROVIDES_SM_60 1
#else
#define NV_PROVIDES_SM_60 0
#endif
#if __CUDA_ARCH__ >= 610
#define NV_PROVIDES_SM_61 1
#else
#define NV_PROVIDES_SM_61 0
#endif
#if __CUDA_ARCH__ >= 700
#define NV_PROVIDES_SM_70 1
#else
#define NV_PROVIDES_SM_70 0
#endif
#if __CUDA_ARCH__ >= 720
#define NV_PROVIDES_SM_72 1
#else
#define NV_PROVIDES_SM_72 0
#endif
#if __CUDA_ARCH__ >= 750
#define NV_PROVIDES_SM_75 1
#else
#define NV_PROVIDES_SM_75 0
#endif
#if __CUDA_ARCH__ >= 800
#define NV_PROVIDES_SM_80 1
#else
#define NV_PROVIDES_SM_80 0
#endif
#if __CUDA_ARCH__ >= 860
#define NV_PROVIDES_SM_86 1
#else
#define NV_PROVIDES_SM_86 0
#endif
#if __CUDA_ARCH__ >= 890
#define NV_PROVIDES_SM_89 1
#else
#define NV_PROVIDES_SM_89 0
#endif
#if __CUDA_ARCH__ >= 900
#define NV_PROVIDES_SM_90 1
#else
#define NV_PROVIDES_SM_90 0
#endif
#if __CUDA_ARCH__ >= 1000
#define NV_PROVIDES_SM_100 1
#else
#define NV_PROVIDES_SM_100 0
#endif
#if __CUDA_ARCH__ >= 1200
#define NV_PROVIDES_SM_120 1
#else
#define NV_PROVIDES_SM_120 0
#endif

// A branch may come in parentheses, to protect its commas. CUGUARD_OPEN takes them off if they are
// there, and its own name is then pasted into one that expands to nothing.
#define CUGUARD_OPEN(...) CUGUARD_OPEN __VA_ARGS__
#define CUGUARD_GONE_CUGUARD_OPEN
#define CUGUARD_PASTE(...) CUGUARD_GONE_##__VA_ARGS__
#define CUGUARD_BLOCK(...) { CUGUARD_PASTE(__VA_ARGS__) }

#define CUGUARD_BRANCH_1(yes, ...) CUGUARD_BLOCK(CUGUARD_OPEN yes)
#define CUGUARD_BRANCH_0(yes, no, ...) CUGUARD_BLOCK(CUGUARD_OPEN no)
#define CUGUARD_BRANCH(condition, ...) CUGUARD_BRANCH_##condition(__VA_ARGS__, (), ())
#define NV_IF_TARGET(condition, ...) CUGUARD_BRANCH(condition, __VA_ARGS__)
#define NV_IF_ELSE_TARGET(condition, ...) CUGUARD_BRANCH(condition, __VA_ARGS__)

#endif
#endif
