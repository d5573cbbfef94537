// IEEE 754 single and double precision. The device has no long double.
#ifndef CUGUARD_FLOAT_H
#define CUGUARD_FLOAT_H
#include "config.h"

#if CUGUARD_LIBCUDACXX && __has_include(<cuda/std/cfloat>)
#include <cuda/std/cfloat>
#endif

#define FLT_RADIX 2
#define FLT_EVAL_METHOD 0
#define FLT_HAS_SUBNORM 1
#define DBL_HAS_SUBNORM 1
#define FLT_MANT_DIG 24
#define FLT_DIG 6
#define FLT_DECIMAL_DIG 9
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MAX_10_EXP 38
#define FLT_MIN 1.17549435082228751e-38F
#define FLT_MAX 3.40282346638528860e+38F
#define FLT_EPSILON 1.1920928955078125e-7F
#define FLT_TRUE_MIN 1.40129846432481707e-45F
#define DBL_MANT_DIG 53
#define DBL_DIG 15
#define DBL_DECIMAL_DIG 17
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_MIN_10_EXP (-307)
#define DBL_MAX_10_EXP 308
#define DBL_MIN 2.22507385850720138e-308
#define DBL_MAX 1.79769313486231571e+308
#define DBL_EPSILON 2.22044604925031308e-16
#define DBL_TRUE_MIN 4.94065645841246544e-324
#endif
