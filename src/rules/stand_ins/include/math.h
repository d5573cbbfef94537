// Math constants, and the names in std of the functions that NVRTC has built in.
#ifndef CUGUARD_MATH_H
#define CUGUARD_MATH_H
#include "stddef.h"

// libcu++ defines some of these constants without asking whether they are defined.
#if CUGUARD_LIBCUDACXX && __has_include(<cuda/std/cmath>)
#include <cuda/std/cmath>
#endif

namespace std {
using ::acos; using ::acosf; using ::acosh; using ::acoshf; using ::asin; using ::asinf; using ::asinh;
using ::asinhf; using ::atan; using ::atanf; using ::atanh; using ::atanhf; using ::cbrt; using ::cbrtf;
using ::ceil; using ::ceilf; using ::cos; using ::cosf; using ::cosh; using ::coshf; using ::erf;
using ::erff; using ::erfc; using ::erfcf; using ::exp; using ::expf; using ::exp2; using ::exp2f;
using ::expm1; using ::expm1f; using ::fabs; using ::fabsf; using ::floor; using ::floorf; using ::lgamma;
using ::lgammaf; using ::log; using ::logf; using ::log10; using ::log10f; using ::log1p; using ::log1pf;
using ::log2; using ::log2f; using ::logb; using ::logbf; using ::nearbyint; using ::nearbyintf;
using ::rint; using ::rintf; using ::round; using ::roundf; using ::sin; using ::sinf; using ::sinh;
using ::sinhf; using ::sqrt; using ::sqrtf; using ::tan; using ::tanf; using ::tanh; using ::tanhf;
using ::tgamma; using ::tgammaf; using ::trunc; using ::truncf; using ::atan2; using ::atan2f;
using ::copysign; using ::copysignf; using ::fdim; using ::fdimf; using ::fma; using ::fmaf; using ::fmax;
using ::fmaxf; using ::fmin; using ::fminf; using ::fmod; using ::fmodf; using ::frexp; using ::frexpf;
using ::hypot; using ::hypotf; using ::ilogb; using ::ilogbf; using ::ldexp; using ::ldexpf; using ::llrint;
using ::llrintf; using ::llround; using ::llroundf; using ::lrint; using ::lrintf; using ::lround;
using ::lroundf; using ::modf; using ::modff; using ::nextafter; using ::nextafterf; using ::pow;
using ::powf; using ::remainder; using ::remainderf; using ::remquo; using ::remquof; using ::scalbn;
using ::scalbnf; using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit;

// An integer argument counts as a double. Only integers have %.
#if __cplusplus >= 201103L
#define CUGUARD_OF_INTEGER(name) \
  template <class T, class = decltype(T() % T())> __device__ double name(T x) { return ::name(double(x)); }
CUGUARD_OF_INTEGER(acos) CUGUARD_OF_INTEGER(acosh) CUGUARD_OF_INTEGER(asin) CUGUARD_OF_INTEGER(asinh)
CUGUARD_OF_INTEGER(atan) CUGUARD_OF_INTEGER(atanh) CUGUARD_OF_INTEGER(cbrt) CUGUARD_OF_INTEGER(ceil)
CUGUARD_OF_INTEGER(cos) CUGUARD_OF_INTEGER(cosh) CUGUARD_OF_INTEGER(erf) CUGUARD_OF_INTEGER(erfc)
CUGUARD_OF_INTEGER(exp) CUGUARD_OF_INTEGER(exp2) CUGUARD_OF_INTEGER(expm1) CUGUARD_OF_INTEGER(fabs)
CUGUARD_OF_INTEGER(floor) CUGUARD_OF_INTEGER(lgamma) CUGUARD_OF_INTEGER(log) CUGUARD_OF_INTEGER(log10)
CUGUARD_OF_INTEGER(log1p) CUGUARD_OF_INTEGER(log2) CUGUARD_OF_INTEGER(logb) CUGUARD_OF_INTEGER(nearbyint)
CUGUARD_OF_INTEGER(rint) CUGUARD_OF_INTEGER(round) CUGUARD_OF_INTEGER(sin) CUGUARD_OF_INTEGER(sinh)
CUGUARD_OF_INTEGER(sqrt) CUGUARD_OF_INTEGER(tan) CUGUARD_OF_INTEGER(tanh) CUGUARD_OF_INTEGER(tgamma)
CUGUARD_OF_INTEGER(trunc)
template <class T, class U, class = decltype(T() % U())> __device__ double pow(T x, U y) { return ::pow(double(x), double(y)); }
#endif
}

#ifndef INFINITY
#define INFINITY CUGUARD_FLOAT_FROM_BITS(0x7f800000)
#endif
#ifndef NAN
#define NAN CUGUARD_FLOAT_FROM_BITS(0x7fc00000)
#endif
#ifndef HUGE_VALF
#define HUGE_VALF INFINITY
#endif
#ifndef HUGE_VAL
#define HUGE_VAL ((double)INFINITY)
#endif
#ifndef M_E
#define M_E 2.718281828459045
#endif
#ifndef M_LOG2E
#define M_LOG2E 1.4426950408889634
#endif
#ifndef M_LOG10E
#define M_LOG10E 0.4342944819032518
#endif
#ifndef M_LN2
#define M_LN2 0.6931471805599453
#endif
#ifndef M_LN10
#define M_LN10 2.302585092994046
#endif
#ifndef M_PI
#define M_PI 3.141592653589793
#endif
#ifndef M_PI_2
#define M_PI_2 1.5707963267948966
#endif
#ifndef M_PI_4
#define M_PI_4 0.7853981633974483
#endif
#ifndef M_1_PI
#define M_1_PI 0.3183098861837907
#endif
#ifndef M_2_PI
#define M_2_PI 0.6366197723675814
#endif
#ifndef M_2_SQRTPI
#define M_2_SQRTPI 1.1283791670955126
#endif
#ifndef M_SQRT2
#define M_SQRT2 1.4142135623730951
#endif
#ifndef M_SQRT1_2
#define M_SQRT1_2 0.7071067811865476
#endif
#endif
