// Communication within groups of adjacent threads of a warp, whose size is a power of two. The
// `peers`, by default all 32 threads, must make each call together.
#pragma once

#include <cuda_runtime.h>

#include <cstring>

#include "algorithms/core/matrix.h"

namespace jaxkernels {

inline constexpr unsigned kWholeWarp = 0xffffffffu;

template <class T, class Move>
__device__ __forceinline__ T MoveWords(T value, Move move) {
  unsigned words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
  JK_UNROLL
  for (unsigned& word : words) word = move(word);
  memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

// The `value` of the group's thread number `lane`.
template <int kLanes, class T>
__device__ __forceinline__ T Shuffle(T value, int lane) {
  if constexpr (kLanes == 1) {
    return value;
  } else {
    return MoveWords(value,
                     [=](unsigned word) { return __shfl_sync(kWholeWarp, word, lane, kLanes); });
  }
}

// Gives every thread of the group the `combine` of all their values, which must commute.
template <class Lanes, class T, class Combine>
__device__ __forceinline__ T ReduceLanes(Lanes lanes, T value, Combine combine,
                                         unsigned peers = kWholeWarp) {
  const auto exchange = [&](int distance) {
    value = combine(value, MoveWords(value, [=](unsigned word) {
                      return __shfl_xor_sync(peers, word, distance);
                    }));
  };
  if constexpr (kIsFixed<Lanes>) {
    JK_UNROLL
    for (int distance = Lanes::value / 2; distance > 0; distance /= 2) exchange(distance);
  } else {
    JK_ROLLED
    for (int distance = lanes / 2; distance > 0; distance /= 2) exchange(distance);
  }
  return value;
}

template <int kLanes>
__device__ __forceinline__ unsigned GroupMax(unsigned value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (kLanes == 32) return __reduce_max_sync(kWholeWarp, value);
#endif
  return ReduceLanes(Fixed<kLanes>{}, value, [](unsigned a, unsigned b) { return Max(a, b); });
}

// The bits of this thread's group.
__device__ __forceinline__ unsigned GroupMask(int lanes) {
  return kWholeWarp >> (32 - lanes) << (threadIdx.x & 31 & -lanes);
}

}  // namespace jaxkernels
