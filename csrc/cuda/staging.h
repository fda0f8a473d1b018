// Coalesced copies between XLA's dense rows and rows in shared memory, padded to an odd length so
// that a column meets every bank.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/teams.h"

namespace jaxkernels {

// Divides numbers below 2^31 / value by a multiplication.
struct SmallDivisor {
  int value;
  unsigned magic;

  JK_HOST_DEVICE constexpr SmallDivisor(int divisor)
      : value(divisor), magic(divisor ? 0x80000000u / divisor + 1 : 0) {}
  __device__ int Divide(int x) const { return __umulhi(2 * x, magic); }
};

JK_HOST_DEVICE constexpr int PaddedLength(int columns) { return columns | 1; }

// A view with 32-bit strides, which are much cheaper on the GPU.
template <class S>
struct SmallMatrix {
  S* data;
  int row_stride, column_stride = 1;

  __device__ S& operator()(int i, int j) const { return data[i * row_stride + j * column_stride]; }
  __device__ SmallMatrix TransposedIf(bool transpose) const {
    return transpose ? SmallMatrix{data, column_stride, row_stride} : *this;
  }
};

// The threads that make a copy together.
struct Copiers {
  int rank, count;
};

template <class Team>
__device__ __forceinline__ Copiers WholeBlock() {
  return {static_cast<int>(threadIdx.x), Team::kBlockThreads};
}

// The length of rows in global memory, and their distance on the other side of a copy.
struct RowLayout {
  SmallDivisor columns;
  int stride;

  JK_HOST_DEVICE constexpr RowLayout(SmallDivisor length, int distance)
      : columns(length), stride(distance) {}
  JK_HOST_DEVICE constexpr RowLayout(SmallDivisor length)
      : RowLayout(length, PaddedLength(length.value)) {}
  JK_HOST_DEVICE constexpr RowLayout(int length) : RowLayout(SmallDivisor(length)) {}

  __device__ int Place(int index) const {
    return index + columns.Divide(index) * (stride - columns.value);
  }
};

// Copies `rows` rows in, and waits for the whole block. Of square matrices stacked one on the
// other, it can leave out the part below or above their diagonals.
template <class S>
__device__ __forceinline__ void StageIn(S* shared, const S* global, int rows, RowLayout layout,
                                        Copiers copiers, bool below = true, bool above = true) {
  const SmallDivisor columns = layout.columns;
  const auto copy = [&](auto wanted) {
#pragma unroll 4
    for (int i = copiers.rank; i < rows * columns.value; i += copiers.count) {
      if (wanted(i)) __pipeline_memcpy_async(shared + layout.Place(i), global + i, sizeof(S));
    }
  };
  if ((below && above) || columns.value * sizeof(S) <= 64) {
    copy([](int) { return true; });
  } else {
    copy([&](int i) {
      const int row = columns.Divide(i);
      const int offset = i - row * columns.value - (row - columns.Divide(row) * columns.value);
      return below ? offset <= 0 : offset >= 0;
    });
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

// Waits for the whole block, and copies `rows` rows out.
template <class S>
__device__ __forceinline__ void StageOut(S* global, const S* shared, int rows, RowLayout layout,
                                         Copiers copiers) {
  __syncthreads();
#pragma unroll 4
  for (int i = copiers.rank; i < rows * layout.columns.value; i += copiers.count) {
    global[i] = shared[layout.Place(i)];
  }
}

// For kernels with a member a thread: each thread's kSize elements, on their way through shared
// memory. It may read and write its own between Load and Store.
template <class S, int kSize, class Team = Team<1>>
struct ThreadStage {
  S entries[Team::kPerBlock * PaddedLength(kSize)];

  __device__ S* Mine() { return entries + Team::Index() * PaddedLength(kSize); }
  __device__ void Load(const void* buffer, const Round& round) {
    StageIn(entries, static_cast<const S*>(buffer) + round.first * kSize, round.count, kSize,
            WholeBlock<Team>());
  }
  __device__ void Store(void* buffer, const Round& round) {
    StageOut(static_cast<S*>(buffer) + round.first * kSize, entries, round.count, kSize,
             WholeBlock<Team>());
  }
};

}  // namespace jaxkernels
