// IEEE 754 single and double precision. The device has no long double.
#ifndef CUGUARD_FLOAT_H
#define CUGUARD_FLOAT_H
#include "config.h"

#if CUGUARD_LIBCUDACXX && __has_include(<cuda/std/cfloat>)
#include <cuda/std/cfloat>
#endif

#ifndef FLT_RADIX
#define FLT_RADIX 2
#endif
#ifndef FLT_EVAL_METHOD
#define FLT_EVAL_METHOD 0
#endif
#ifndef FLT_MANT_DIG
#define FLT_MANT_DIG 24
#endif
#ifndef FLT_DIG
#define FLT_DIG 6
#endif
#ifndef FLT_DECIMAL_DIG
#define FLT_DECIMAL_DIG 9
#endif
#ifndef FLT_MIN_EXP
#define FLT_MIN_EXP (-125)
#endif
#ifndef FLT_MAX_EXP
#define FLT_MAX_EXP 128
#endif
#ifndef FLT_MIN_10_EXP
#define FLT_MIN_10_EXP (-37)
#endif
#ifndef FLT_MAX_10_EXP
#define FLT_MAX_10_EXP 38
#endif
#ifndef FLT_MIN
#define FLT_MIN 1.17549435082228751e-38F
#endif
#ifndef FLT_MAX
#define FLT_MAX 3.40282346638528860e+38F
#endif
#ifndef FLT_EPSILON
#define FLT_EPSILON 1.1920928955078125e-7F
#endif
#ifndef FLT_TRUE_MIN
#define FLT_TRUE_MIN 1.40129846432481707e-45F
#endif
#ifndef DBL_MANT_DIG
#define DBL_MANT_DIG 53
#endif
#ifndef DBL_DIG
#define DBL_DIG 15
#endif
#ifndef DBL_DECIMAL_DIG
#define DBL_DECIMAL_DIG 17
#endif
#ifndef DBL_MIN_EXP
#define DBL_MIN_EXP (-1021)
#endif
#ifndef DBL_MAX_EXP
#define DBL_MAX_EXP 1024
#endif
#ifndef DBL_MIN_10_EXP
#define DBL_MIN_10_EXP (-307)
#endif
#ifndef DBL_MAX_10_EXP
#define DBL_MAX_10_EXP 308
#endif
#ifndef DBL_MIN
#define DBL_MIN 2.22507385850720138e-308
#endif
#ifndef DBL_MAX
#define DBL_MAX 1.79769313486231571e+308
#endif
#ifndef DBL_EPSILON
#define DBL_EPSILON 2.22044604925031308e-16
#endif
#ifndef DBL_TRUE_MIN
#define DBL_TRUE_MIN 4.94065645841246544e-324
#endif
#endif
