// std::numeric_limits: libcu++'s, or else one for the built-in numbers.
#ifndef CUGUARD_LIMITS_HPP
#define CUGUARD_LIMITS_HPP
#include "type_traits.hpp"

#if CUGUARD_LIBCUDACXX
#include <cuda/std/limits>
#else
#include "float.h"
namespace std {

template <class T> struct numeric_limits { static constexpr bool is_specialized = false; };
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};

#define CUGUARD_LIMIT(name, value) __device__ static constexpr T name() noexcept { return value; }

template <class T> struct cuguard_integer_limits {
  static constexpr bool is_specialized = true, is_integer = true, is_exact = true, is_bounded = true, is_iec559 = false;
  static constexpr bool is_signed = std::is_signed<T>::value, has_infinity = false, has_quiet_NaN = false;
  static constexpr int radix = 2, digits = is_same<T, bool>::value ? 1 : int(sizeof(T)) * 8 - is_signed;
  static constexpr int digits10 = digits * 301 / 1000, max_digits10 = 0;
  CUGUARD_LIMIT(max, T(~0ULL >> (64 - digits)))
  CUGUARD_LIMIT(min, T(is_signed ? -(long long)(~0ULL >> (64 - digits)) - 1 : 0))
  CUGUARD_LIMIT(lowest, min())
  CUGUARD_LIMIT(epsilon, 0) CUGUARD_LIMIT(infinity, 0) CUGUARD_LIMIT(quiet_NaN, 0) CUGUARD_LIMIT(denorm_min, 0)
};
#define CUGUARD_INTEGER(type) template <> struct numeric_limits<type> : cuguard_integer_limits<type> {};
#define CUGUARD_INTEGERS(base) CUGUARD_INTEGER(signed base) CUGUARD_INTEGER(unsigned base)
CUGUARD_INTEGER(bool) CUGUARD_INTEGER(char) CUGUARD_INTEGER(wchar_t) CUGUARD_INTEGER(char16_t) CUGUARD_INTEGER(char32_t)
CUGUARD_INTEGERS(char) CUGUARD_INTEGERS(short) CUGUARD_INTEGERS(int) CUGUARD_INTEGERS(long) CUGUARD_INTEGERS(long long)

#define CUGUARD_FLOATING(type, P)                                                                                  \
  template <> struct numeric_limits<type> {                                                                        \
    using T = type;                                                                                                \
    static constexpr bool is_specialized = true, is_integer = false, is_exact = false, is_bounded = true;          \
    static constexpr bool is_iec559 = true, is_signed = true, has_infinity = true, has_quiet_NaN = true;           \
    static constexpr int radix = 2, digits = P##_MANT_DIG, digits10 = P##_DIG, max_digits10 = P##_DECIMAL_DIG;     \
    static constexpr int min_exponent = P##_MIN_EXP, max_exponent = P##_MAX_EXP;                                   \
    static constexpr int min_exponent10 = P##_MIN_10_EXP, max_exponent10 = P##_MAX_10_EXP;                         \
    CUGUARD_LIMIT(min, P##_MIN) CUGUARD_LIMIT(max, P##_MAX) CUGUARD_LIMIT(lowest, -P##_MAX)                        \
    CUGUARD_LIMIT(epsilon, P##_EPSILON) CUGUARD_LIMIT(denorm_min, P##_TRUE_MIN) CUGUARD_LIMIT(round_error, 0.5)    \
    __device__ static CUGUARD_CONSTEXPR_BITS T infinity() noexcept { return CUGUARD_FLOAT_FROM_BITS(0x7f800000); } \
    __device__ static CUGUARD_CONSTEXPR_BITS T quiet_NaN() noexcept { return CUGUARD_FLOAT_FROM_BITS(0x7fc00000); } \
  };
CUGUARD_FLOATING(float, FLT)
CUGUARD_FLOATING(double, DBL)

}
#endif
#endif
