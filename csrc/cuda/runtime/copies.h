// What coalesced copies between XLA's buffers and shared memory are made of.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/runtime/team.h"

namespace jaxkernels {

// Divides numbers below 2^31 / value by a multiplication.
struct SmallDivisor {
  int value;
  unsigned magic;

  JK_HOST_DEVICE constexpr SmallDivisor(int divisor = 0)
      : value(divisor), magic(divisor ? 0x80000000u / divisor + 1 : 0) {}
  __device__ int Divide(int x) const { return __umulhi(2 * x, magic); }
};

// The shape of one member of a dense buffer.
struct Dense {
  SmallDivisor rows, columns;

  JK_HOST_DEVICE int Size() const { return rows.value * columns.value; }

  // Calls body(member, i, j, flat index) for the entries of `count` members, coalesced over
  // `threads` threads, by default the block's.
  template <class Body>
  __device__ __forceinline__ void ForEach(int count, Body&& body, int rank = threadIdx.x,
                                          int threads = blockDim.x) const {
    const int total = count * Size();
#pragma unroll 2
    for (int flat = rank; flat < total; flat += threads) {
      const int row = columns.Divide(flat), member = rows.Divide(row);
      body(member, row - member * rows.value, flat - row * columns.value, flat);
    }
  }
};

// Starts a copy from global memory, which FinishFetching waits for. It needs a barrier after that.
template <bool kToShared, class S>
__device__ __forceinline__ void Fetch(S& to, const S& from) {
  if constexpr (kToShared) {
    __pipeline_memcpy_async(&to, &from, sizeof(S));
  } else {
    to = from;
  }
}

// Into the second-level cache.
__device__ __forceinline__ void Prefetch([[maybe_unused]] const void* global) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
#endif
}

__device__ __forceinline__ void FinishFetching() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

}  // namespace jaxkernels
