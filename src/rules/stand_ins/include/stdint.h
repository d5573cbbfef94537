// Fixed-width integers, as on a 64-bit Linux host.
#ifndef CUGUARD_STDINT_H
#define CUGUARD_STDINT_H
#include "stddef.h"

#if CUGUARD_LIBCUDACXX
#include <cuda/std/cstdint>
#else
typedef signed char int8_t, int_least8_t, int_fast8_t;
typedef unsigned char uint8_t, uint_least8_t, uint_fast8_t;
typedef signed short int16_t, int_least16_t;
typedef unsigned short uint16_t, uint_least16_t;
typedef signed int int32_t, int_least32_t;
typedef unsigned int uint32_t, uint_least32_t;
typedef signed long int64_t, int_least64_t, int_fast64_t, int_fast16_t, int_fast32_t, intptr_t, intmax_t;
typedef unsigned long uint64_t, uint_least64_t, uint_fast64_t, uint_fast16_t, uint_fast32_t, uintptr_t, uintmax_t;
#endif

namespace std {
using ::int8_t; using ::uint8_t; using ::int16_t; using ::uint16_t; using ::int32_t; using ::uint32_t;
using ::int64_t; using ::uint64_t; using ::int_least8_t; using ::uint_least8_t; using ::int_least16_t;
using ::uint_least16_t; using ::int_least32_t; using ::uint_least32_t; using ::int_least64_t;
using ::uint_least64_t; using ::int_fast8_t; using ::uint_fast8_t; using ::int_fast16_t;
using ::uint_fast16_t; using ::int_fast32_t; using ::uint_fast32_t; using ::int_fast64_t;
using ::uint_fast64_t; using ::intptr_t; using ::uintptr_t; using ::intmax_t; using ::uintmax_t;
}

#ifndef INT8_MAX
#define INT8_MAX 127
#endif
#ifndef INT8_MIN
#define INT8_MIN (-INT8_MAX - 1)
#endif
#ifndef UINT8_MAX
#define UINT8_MAX 255
#endif
#ifndef INT8_C
#define INT8_C(value) value
#endif
#ifndef UINT8_C
#define UINT8_C(value) value
#endif
#ifndef INT_LEAST8_MIN
#define INT_LEAST8_MIN INT8_MIN
#endif
#ifndef INT_LEAST8_MAX
#define INT_LEAST8_MAX INT8_MAX
#endif
#ifndef UINT_LEAST8_MAX
#define UINT_LEAST8_MAX UINT8_MAX
#endif
#ifndef INT16_MAX
#define INT16_MAX 32767
#endif
#ifndef INT16_MIN
#define INT16_MIN (-INT16_MAX - 1)
#endif
#ifndef UINT16_MAX
#define UINT16_MAX 65535
#endif
#ifndef INT16_C
#define INT16_C(value) value
#endif
#ifndef UINT16_C
#define UINT16_C(value) value
#endif
#ifndef INT_LEAST16_MIN
#define INT_LEAST16_MIN INT16_MIN
#endif
#ifndef INT_LEAST16_MAX
#define INT_LEAST16_MAX INT16_MAX
#endif
#ifndef UINT_LEAST16_MAX
#define UINT_LEAST16_MAX UINT16_MAX
#endif
#ifndef INT32_MAX
#define INT32_MAX 2147483647
#endif
#ifndef INT32_MIN
#define INT32_MIN (-INT32_MAX - 1)
#endif
#ifndef UINT32_MAX
#define UINT32_MAX 4294967295U
#endif
#ifndef INT32_C
#define INT32_C(value) value
#endif
#ifndef UINT32_C
#define UINT32_C(value) value##U
#endif
#ifndef INT_LEAST32_MIN
#define INT_LEAST32_MIN INT32_MIN
#endif
#ifndef INT_LEAST32_MAX
#define INT_LEAST32_MAX INT32_MAX
#endif
#ifndef UINT_LEAST32_MAX
#define UINT_LEAST32_MAX UINT32_MAX
#endif
#ifndef INT64_MAX
#define INT64_MAX 9223372036854775807L
#endif
#ifndef INT64_MIN
#define INT64_MIN (-INT64_MAX - 1)
#endif
#ifndef UINT64_MAX
#define UINT64_MAX 18446744073709551615UL
#endif
#ifndef INT64_C
#define INT64_C(value) value##L
#endif
#ifndef UINT64_C
#define UINT64_C(value) value##UL
#endif
#ifndef INT_LEAST64_MIN
#define INT_LEAST64_MIN INT64_MIN
#endif
#ifndef INT_LEAST64_MAX
#define INT_LEAST64_MAX INT64_MAX
#endif
#ifndef UINT_LEAST64_MAX
#define UINT_LEAST64_MAX UINT64_MAX
#endif
#ifndef INTPTR_MIN
#define INTPTR_MIN INT64_MIN
#endif
#ifndef INTPTR_MAX
#define INTPTR_MAX INT64_MAX
#endif
#ifndef UINTPTR_MAX
#define UINTPTR_MAX UINT64_MAX
#endif
#ifndef INTMAX_MIN
#define INTMAX_MIN INT64_MIN
#endif
#ifndef INTMAX_MAX
#define INTMAX_MAX INT64_MAX
#endif
#ifndef UINTMAX_MAX
#define UINTMAX_MAX UINT64_MAX
#endif
#ifndef PTRDIFF_MIN
#define PTRDIFF_MIN INT64_MIN
#endif
#ifndef PTRDIFF_MAX
#define PTRDIFF_MAX INT64_MAX
#endif
#ifndef SIZE_MAX
#define SIZE_MAX UINT64_MAX
#endif
#ifndef INTMAX_C
#define INTMAX_C(value) value##L
#endif
#ifndef UINTMAX_C
#define UINTMAX_C(value) value##UL
#endif
#endif
