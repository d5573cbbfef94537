// <utility>: libcu++'s, or else its common parts. NVRTC has std::move and std::forward built in.
#ifndef CUGUARD_UTILITY_HPP
#define CUGUARD_UTILITY_HPP
#include "type_traits.hpp"

#if CUGUARD_LIBCUDACXX
#include <cuda/std/utility>
#else
namespace std {

template <class T> __device__ void swap(T& a, T& b) {
  T held = static_cast<T&&>(a);
  a = static_cast<T&&>(b);
  b = static_cast<T&&>(held);
}

template <class A, class B> struct pair {
  using first_type = A;
  using second_type = B;
  A first;
  B second;
  __device__ constexpr pair() : first(), second() {}
  __device__ constexpr pair(const A& a, const B& b) : first(a), second(b) {}
};
template <class A, class B> __device__ constexpr pair<A, B> make_pair(A a, B b) { return pair<A, B>(a, b); }

template <class T, T... values> struct integer_sequence {
  using value_type = T;
  __device__ static constexpr size_t size() noexcept { return sizeof...(values); }
};
template <class T, size_t n, T... later> struct cuguard_count_to : cuguard_count_to<T, n - 1, T(n - 1), later...> {};
template <class T, T... all> struct cuguard_count_to<T, 0, all...> { using type = integer_sequence<T, all...>; };
template <class T, T n> using make_integer_sequence = typename cuguard_count_to<T, n>::type;
template <size_t... values> using index_sequence = integer_sequence<size_t, values...>;
template <size_t n> using make_index_sequence = make_integer_sequence<size_t, n>;
template <class... T> using index_sequence_for = make_index_sequence<sizeof...(T)>;

}
#endif
#endif
