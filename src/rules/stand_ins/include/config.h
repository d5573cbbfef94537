// Shared by cuguard's stand-ins for standard headers. The C ones must also compile as C++03.
#ifndef CUGUARD_CONFIG_H
#define CUGUARD_CONFIG_H

#if CUGUARD_MAY_USE_LIBCUDACXX && __cplusplus >= 201103L && __has_include(<cuda/std/type_traits>)
#define CUGUARD_LIBCUDACXX 1
#include "integer_types.h"
#else
#define CUGUARD_LIBCUDACXX 0
#endif

#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
#define CUGUARD_FLOAT_FROM_BITS(_Bits) __builtin_bit_cast(float, _Bits)
#define CUGUARD_CONSTEXPR_BITS constexpr
#else
#define CUGUARD_FLOAT_FROM_BITS(_Bits) __int_as_float(_Bits)
#define CUGUARD_CONSTEXPR_BITS
#endif

// Each of glibc's headers defines this, and an #if would take its absence for 0.
#define __WORDSIZE 64
#endif
