// Coalesced copies between XLA's dense rows and rows in shared memory, padded to an odd length so
// that a column meets every bank.
#pragma once

#include "cuda/runtime/copies.h"
#include "cuda/tuning.h"

namespace jaxkernels::tuned {

// Returns body(Fixed<size>{}) for the first of the sizes that is at least `n`, or else false.
template <int kSize, int... kLarger, class Body>
bool WithCapacity(int n, Body&& body) {
  if (n <= kSize) return body(Fixed<kSize>{});
  if constexpr (sizeof...(kLarger) > 0) {
    return WithCapacity<kLarger...>(n, body);
  } else {
    return false;
  }
}

// Calls body(Fixed<n>{}), or returns false if n is not in [1, kLargest].
template <int kLargest, class Body>
bool WithOrder(int n, Body&& body) {
  if constexpr (kLargest == 0) {
    return false;
  } else {
    if (n != kLargest) return WithOrder<kLargest - 1>(n, body);
    body(Fixed<kLargest>{});
    return true;
  }
}

JK_HOST_DEVICE constexpr int PaddedLength(int columns) { return columns | 1; }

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
      if (wanted(i)) Fetch<true>(shared[layout.Place(i)], global[i]);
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
  FinishFetching();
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
template <class S, int kSize>
struct ThreadStage {
  using Team = FixedTeam<1>;
  S entries[Team::kPerBlock * PaddedLength(kSize)];

  __device__ S* Mine() { return entries + Team{}.Index() * PaddedLength(kSize); }
  __device__ void Load(const void* buffer, const Round& round) {
    StageIn(entries, static_cast<const S*>(buffer) + round.first * kSize, round.count, kSize,
            WholeBlock<Team>());
  }
  __device__ void Store(void* buffer, const Round& round) {
    StageOut(static_cast<S*>(buffer) + round.first * kSize, entries, round.count, kSize,
             WholeBlock<Team>());
  }
};

}  // namespace jaxkernels::tuned
