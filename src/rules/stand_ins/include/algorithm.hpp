// <algorithm>: libcu++'s where it is public, or else min, max and clamp.
#ifndef CUGUARD_ALGORITHM_HPP
#define CUGUARD_ALGORITHM_HPP
#include "utility.hpp"

#if CUGUARD_LIBCUDACXX && __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#elif CUGUARD_LIBCUDACXX && __has_include(<cuda/std/__algorithm_>)
#include <cuda/std/__algorithm_>
#else
namespace std {

template <class T> __device__ constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> __device__ constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> __device__ constexpr const T& clamp(const T& value, const T& low, const T& high) {
  return value < low ? low : high < value ? high : value;
}

}
#endif
#endif
