// Communication within groups of kLanes adjacent threads of a warp. All 32 threads of the warp must
// make each call together.
#pragma once

#include <cuda_runtime.h>

#include <cstring>

#include "algorithms/config.h"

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
template <int kLanes, class T, class Combine>
__device__ __forceinline__ T GroupReduce(T value, Combine combine) {
  JK_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, MoveWords(value, [=](unsigned word) {
                      return __shfl_xor_sync(kWholeWarp, word, distance);
                    }));
  }
  return value;
}

template <int kLanes>
__device__ __forceinline__ unsigned GroupMax(unsigned value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (kLanes == 32) return __reduce_max_sync(kWholeWarp, value);
#endif
  return GroupReduce<kLanes>(value, [](unsigned a, unsigned b) { return a > b ? a : b; });
}

template <int kLanes>
__device__ __forceinline__ bool GroupAny(bool value) {
  const unsigned first = threadIdx.x % 32 / kLanes * kLanes;
  return (__ballot_sync(kWholeWarp, value) >> first & kWholeWarp >> (32 - kLanes)) != 0;
}

}  // namespace jaxkernels
