// Unlike <cmath>, the host's <math.h> offers its overloads outside std too.
#include "math.h"

using std::acos; using std::acosh; using std::asin; using std::asinh; using std::atan; using std::atanh; using std::cbrt;
using std::ceil; using std::cos; using std::cosh; using std::erf; using std::erfc; using std::exp; using std::exp2;
using std::expm1; using std::fabs; using std::floor; using std::lgamma; using std::log; using std::log10; using std::log1p;
using std::log2; using std::logb; using std::nearbyint; using std::rint; using std::round; using std::sin; using std::sinh;
using std::sqrt; using std::tan; using std::tanh; using std::tgamma; using std::trunc; using std::atan2; using std::copysign;
using std::fdim; using std::fmax; using std::fmin; using std::fmod; using std::hypot; using std::nextafter; using std::remainder;
using std::ilogb; using std::lrint; using std::lround; using std::llrint; using std::llround; using std::ldexp; using std::scalbn;
using std::frexp; using std::fma; using std::remquo; using std::pow;
