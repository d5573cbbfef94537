// Type traits: libcu++'s, or else the common ones.
#ifndef CUGUARD_TYPE_TRAITS_HPP
#define CUGUARD_TYPE_TRAITS_HPP
#if __cplusplus < 201103L
#error the standard C++ headers require at least C++11
#endif
#include "stddef.h"

#if CUGUARD_LIBCUDACXX
#include <cuda/std/type_traits>
namespace std { using namespace ::cuda::std; }
#else
namespace std {

template <class T, T v> struct integral_constant {
  static constexpr T value = v;
  using value_type = T;
  using type = integral_constant;
  __device__ constexpr operator T() const noexcept { return v; }
  __device__ constexpr T operator()() const noexcept { return v; }
};
template <bool v> using bool_constant = integral_constant<bool, v>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class...> using void_t = void;

template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool v, class T = void> using enable_if_t = typename enable_if<v, T>::type;
template <bool, class T, class F> struct conditional { using type = T; };
template <class T, class F> struct conditional<false, T, F> { using type = F; };
template <bool v, class T, class F> using conditional_t = typename conditional<v, T, F>::type;

#define CUGUARD_MAP(name, ...)                                   \
  template <class T> struct name { using type = __VA_ARGS__; }; \
  template <class T> using name##_t = typename name<T>::type;
#define CUGUARD_MAP_CASE(name, from, to) template <class T> struct name<from> { using type = to; };
#if __cplusplus >= 201402L
#define CUGUARD_VALUE(name) template <class... T> constexpr bool name##_v = name<T...>::value;
#else
#define CUGUARD_VALUE(name)
#endif
#define CUGUARD_TEST(name, ...) template <class T> struct name : bool_constant<(__VA_ARGS__)> {}; CUGUARD_VALUE(name)
#define CUGUARD_TEST_PAIR(name, ...) template <class T, class U> struct name : bool_constant<(__VA_ARGS__)> {}; CUGUARD_VALUE(name)
#define CUGUARD_TRUE_FOR(name, ...) template <class T> struct name<__VA_ARGS__> : true_type {};

CUGUARD_MAP(remove_const, T) CUGUARD_MAP_CASE(remove_const, const T, T)
CUGUARD_MAP(remove_volatile, T) CUGUARD_MAP_CASE(remove_volatile, volatile T, T)
CUGUARD_MAP(remove_cv, remove_const_t<remove_volatile_t<T>>)
CUGUARD_MAP(remove_reference, T) CUGUARD_MAP_CASE(remove_reference, T&, T) CUGUARD_MAP_CASE(remove_reference, T&&, T)
CUGUARD_MAP(remove_cvref, remove_cv_t<remove_reference_t<T>>)
CUGUARD_MAP(remove_pointer, T) CUGUARD_MAP_CASE(remove_pointer, T*, T) CUGUARD_MAP_CASE(remove_pointer, T* const, T)
CUGUARD_MAP_CASE(remove_pointer, T* volatile, T) CUGUARD_MAP_CASE(remove_pointer, T* const volatile, T)
CUGUARD_MAP(remove_extent, T) CUGUARD_MAP_CASE(remove_extent, T[], T)
template <class T, size_t n> struct remove_extent<T[n]> { using type = T; };
CUGUARD_MAP(add_const, const T)
CUGUARD_MAP(add_pointer, remove_reference_t<T>*)
CUGUARD_MAP(underlying_type, __underlying_type(T))

template <class T> __device__ T&& declval() noexcept;

CUGUARD_TEST_PAIR(is_same, false) CUGUARD_TRUE_FOR(is_same, T, T)
CUGUARD_TEST_PAIR(is_base_of, __is_base_of(T, U))
CUGUARD_TEST_PAIR(is_convertible, __is_convertible_to(T, U))
template <class T, class... List> struct cuguard_is_one_of : false_type {};
template <class T, class First, class... Rest> struct cuguard_is_one_of<T, First, Rest...>
    : bool_constant<is_same<remove_cv_t<T>, First>::value || cuguard_is_one_of<T, Rest...>::value> {};

CUGUARD_TEST(is_const, false) CUGUARD_TRUE_FOR(is_const, const T)
CUGUARD_TEST(is_volatile, false) CUGUARD_TRUE_FOR(is_volatile, volatile T)
CUGUARD_TEST(is_lvalue_reference, false) CUGUARD_TRUE_FOR(is_lvalue_reference, T&)
CUGUARD_TEST(is_rvalue_reference, false) CUGUARD_TRUE_FOR(is_rvalue_reference, T&&)
CUGUARD_TEST(is_reference, is_lvalue_reference<T>::value || is_rvalue_reference<T>::value)
CUGUARD_TEST(is_pointer, !is_same<remove_pointer_t<T>, T>::value)
CUGUARD_TEST(is_array, !is_same<remove_extent_t<T>, T>::value)
CUGUARD_TEST(is_function, !is_const<const T>::value && !is_reference<T>::value)
CUGUARD_TEST(is_void, cuguard_is_one_of<T, void>::value)
CUGUARD_TEST(is_floating_point, cuguard_is_one_of<T, float, double, long double>::value)
CUGUARD_TEST(is_integral, cuguard_is_one_of<T, bool, char, signed char, unsigned char, wchar_t, char16_t, char32_t, short,
                                            unsigned short, int, unsigned, long, unsigned long, long long, unsigned long long>::value)
CUGUARD_TEST(is_arithmetic, is_integral<T>::value || is_floating_point<T>::value)
template <class T> using cuguard_number_or_bool = conditional_t<is_arithmetic<T>::value, T, bool>;
CUGUARD_TEST(is_signed, cuguard_number_or_bool<T>(-1) < cuguard_number_or_bool<T>(1) && is_arithmetic<T>::value)
CUGUARD_TEST(is_unsigned, is_arithmetic<T>::value && !is_signed<T>::value)
CUGUARD_TEST(is_enum, __is_enum(T))
CUGUARD_TEST(is_class, __is_class(T))
CUGUARD_TEST(is_union, __is_union(T))
CUGUARD_TEST(is_empty, __is_empty(T))
CUGUARD_TEST(is_trivial, __is_trivial(T))
CUGUARD_TEST(is_trivially_copyable, __is_trivially_copyable(T))
CUGUARD_TEST(is_standard_layout, __is_standard_layout(T))

CUGUARD_MAP(decay, conditional_t<is_array<remove_reference_t<T>>::value || is_function<remove_reference_t<T>>::value,
                                 add_pointer_t<remove_extent_t<remove_reference_t<T>>>, remove_cvref_t<T>>)

template <class... T> struct common_type {};
template <class... T> using common_type_t = typename common_type<T...>::type;
template <class T> struct common_type<T> : decay<T> {};
template <class T, class U, class... Rest> struct common_type<T, U, Rest...>
    : common_type<decltype(true ? declval<decay_t<T>>() : declval<decay_t<U>>()), Rest...> {};

template <class T> struct make_signed;
template <class T> struct make_unsigned;
template <class T> using make_signed_t = typename make_signed<T>::type;
template <class T> using make_unsigned_t = typename make_unsigned<T>::type;
CUGUARD_MAP_CASE(make_signed, const T, const make_signed_t<T>)
CUGUARD_MAP_CASE(make_unsigned, const T, const make_unsigned_t<T>)
#define CUGUARD_SIGNS(from, base)                                     \
  template <> struct make_signed<from> { using type = signed base; }; \
  template <> struct make_unsigned<from> { using type = unsigned base; };
#define CUGUARD_BOTH_SIGNS(base) CUGUARD_SIGNS(signed base, base) CUGUARD_SIGNS(unsigned base, base)
CUGUARD_SIGNS(char, char) CUGUARD_BOTH_SIGNS(char) CUGUARD_BOTH_SIGNS(short) CUGUARD_BOTH_SIGNS(int)
CUGUARD_BOTH_SIGNS(long) CUGUARD_BOTH_SIGNS(long long)

}
#endif
#endif
