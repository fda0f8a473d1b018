// Coalesced copies between XLA's dense rows and rows in shared memory, padded to an odd length so
// that a column meets every bank.
#pragma once

#include <bit>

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

// The length of rows in global memory, and their distance in shared memory.
struct RowLayout {
  SmallDivisor columns;
  int stride;

  JK_HOST_DEVICE constexpr RowLayout(int length) : columns(length), stride(PaddedLength(length)) {}

  __device__ int Place(int index) const {
    return index + columns.Divide(index) * (stride - columns.value);
  }
};

// Copies `rows` rows in, and waits for the whole block.
template <class S>
__device__ __forceinline__ void StageIn(S* shared, const S* global, int rows, RowLayout layout,
                                        Copiers copiers) {
#pragma unroll 4
  for (int i = copiers.rank; i < rows * layout.columns.value; i += copiers.count) {
    Fetch<true>(shared[layout.Place(i)], global[i]);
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

// Copies of rows of up to kLength entries, by kThreads threads that each keep to their own columns.
// That takes a third of the instructions, where rows are not far shorter.
template <int kLength, int kThreads>
struct RowCopy {
  static constexpr int kStride = PaddedLength(kLength);
  static constexpr int kAcross =
      std::min({std::bit_ceil(unsigned{kLength}), kLength == 24 ? 8u : 32u, unsigned{kThreads}});
  int rows, columns;

  // Calls body(place in shared memory, place in global memory). Of square matrices stacked one on
  // the other, it can leave out the part below or above their diagonals.
  template <class Shared, class Global, class Body>
  __device__ __forceinline__ void ForEach(Shared* shared, Global* global, bool below, bool above,
                                          Body body) const {
    constexpr int kDown = kThreads / kAcross;
    const int first_row = threadIdx.x % kThreads / kAcross, first = threadIdx.x % kAcross;
    shared += first_row * kStride + first;
    global += first_row * columns + first;
    const auto copy = [&](auto is_wanted) {
#pragma unroll 4
      for (int row = first_row, own = row; row < rows; row += kDown) {
        For(0, Fixed<CeilDiv(kLength, kAcross)>{}, [&](int c) {
          const int j = first + c * kAcross;
          if (j < columns && is_wanted(own, j)) body(shared[c * kAcross], global[c * kAcross]);
        });
        shared += kDown * kStride;
        global += kDown * columns;
        own += own + kDown < columns ? kDown : kDown - columns;
      }
    };
    if ((below && above) || kLength * sizeof(Shared) <= 64 || columns < kDown) {
      copy([](int, int) { return true; });
    } else if (below) {
      copy([](int i, int j) { return j <= i; });
    } else {
      copy([](int i, int j) { return j >= i; });
    }
  }

  // Both wait for the whole block: after copying in, and before copying out.
  template <class S>
  __device__ __forceinline__ void In(S* shared, const S* global, bool below, bool above) const {
    ForEach(shared, global, below, above, [](S& to, const S& from) { Fetch<true>(to, from); });
    FinishFetching();
    __syncthreads();
  }
  template <class S>
  __device__ __forceinline__ void Out(const S* shared, S* global) const {
    __syncthreads();
    ForEach(shared, global, true, true, [](const S& from, S& to) { to = from; });
  }
};

// For kernels with a member a thread: each thread's kSize elements, on their way through shared
// memory. It may read and write its own between Load and Store.
template <class S, int kSize, class Team>
struct ThreadStage {
  S entries[Team::kPerBlock * PaddedLength(kSize)];

  __device__ S* Mine() { return entries + Team{}.Index() * PaddedLength(kSize); }
  __device__ void Load(const void* buffer, const Round& round) {
    constexpr int kAhead = tuning::kMembersAhead / Team::kPerBlock;
    if (kSize * sizeof(S) <= tuning::kMostPrefetchedBytes && blockIdx.x + kAhead + 1 < gridDim.x) {
      Prefetch(static_cast<const S*>(buffer) + (round.item + tuning::kMembersAhead) * kSize);
    }
    StageIn(entries, static_cast<const S*>(buffer) + round.first * kSize, round.count, kSize,
            WholeBlock<Team>());
  }
  __device__ void Store(void* buffer, const Round& round) {
    StageOut(static_cast<S*>(buffer) + round.first * kSize, entries, round.count, kSize,
             WholeBlock<Team>());
  }
};

}  // namespace jaxkernels::tuned
