// What NVRTC has built in, for compiling a fused kernel's source as C++.
#pragma once

#include <bit>
#include <utility>

#include "cuda_runtime.h"

// The tests compile with -ffp-contract=off.
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }

inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline double __longlong_as_double(long long x) { return std::bit_cast<double>(x); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline int __clzll(unsigned long long x) { return std::countl_zero(x); }
inline int __popcll(unsigned long long x) { return std::popcount(x); }

inline void atomicMax(unsigned long long* word, unsigned long long x) {
  if (x > *word) *word = x;
}

template <class... Pointers>
void CallWithBuffers(void (*kernel)(Pointers...), void* const* buffers) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    kernel(static_cast<Pointers>(buffers[kIndex])...);
  }(std::index_sequence_for<Pointers...>());
}
