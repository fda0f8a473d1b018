// How a team holds a matrix in registers, tuned on an H100.
#pragma once

#include "cuda/staging.h"

namespace jaxkernels {

// Up to this order a member gets one thread, which runs the same algorithms as a Host lane.
template <class Body>
bool WithThreadOrder(int n, Body&& body) {
  if (n < 1 || n > 4) return false;
  WithCapacity<1, 2, 3, 4>(n, body);
  return true;
}

// A matrix of order up to kOrder, dealt out cyclically to kLanes by kGroups threads. A column lies
// within one group, and a team is either one group within a warp, or a block of whole warps.
template <class S, int kOrderValue>
struct Tile {
  static constexpr int kOrder = kOrderValue;

  // Two or three rows a thread halve the shuffles, while the registers last.
  static constexpr int kLanes = kOrder <= 8                      ? 8
                                : kOrder <= 16                   ? (sizeof(S) <= 8 ? 8 : 16)
                                : kOrder <= 24 && sizeof(S) == 4 ? 8
                                                                 : 32;
  static constexpr int kRows = CeilDiv(kOrder, kLanes);

  // As few as leave a thread at most 72 words, and a block at most 512 threads.
  static constexpr int kGroups = [] {
    int groups = 1;
    while (groups < 16 && kRows * kOrder * int{sizeof(S)} > groups * 72 * 4) groups *= 2;
    return groups;
  }();
  static constexpr int kColumns = kOrder / kGroups;
  static_assert(kGroups == 1 || kLanes == 32);

  using Team = jaxkernels::Team<kLanes * kGroups, sizeof(S) == 4 ? 128 : 64>;
  static constexpr bool kAlwaysStaged = kOrder * PaddedLength(kOrder) * sizeof(S) <= kAlwaysShared;
  // Caps the registers at 128 a thread.
  static constexpr int kBlocksAtOnce = 512 / Team::kBlockThreads;

  static __device__ int Lane() { return threadIdx.x % kLanes; }
  static __device__ int Group() { return kGroups == 1 ? 0 : threadIdx.x / kLanes; }
  static __device__ int Row(int r) { return r * kLanes + Lane(); }
  static __device__ int Column(int c) { return c * kGroups + Group(); }

  // Calls body(entry, r, column) for each of the thread's entries.
  template <class Body>
  static __device__ __forceinline__ void ForEach(S (&entries)[kRows][kColumns], Body&& body) {
    JK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      JK_UNROLL
      for (int c = 0; c < kColumns; ++c) body(entries[r][c], r, Column(c));
    }
  }
};

template <class S, class Body>
void WithTile(int n, Body&& body) {
  const auto with_order = [&](auto order) { body(Tile<S, decltype(order)::value>{}); };
  if constexpr (kIsComplex<S>) {
    WithCapacity<8, 16, 32, 64, 96, 128>(n, with_order);
  } else {
    WithCapacity<8, 16, 24, 32, 48, 64, 96, 128>(n, with_order);
  }
}

// Where a team keeps its matrix when that is not in registers.
struct Stage {
  SmallDivisor columns;
  bool fits;  // In shared memory. If not, the kernel works from global memory.

  template <class S>
  __device__ SmallMatrix<S> Slot(int team, int rows) const {
    const int stride = PaddedLength(columns.value);
    return {DynamicShared<S>() + team * rows * stride, stride};
  }
};

// Gives `grid` the shared memory for a matrix a team, if it is to be had.
template <class S, class Tile>
Stage PlanStage(Grid& grid, int rows, int columns) {
  const size_t bytes = Tile::Team::kPerBlock * rows * PaddedLength(columns) * sizeof(S);
  const bool fits = Tile::kAlwaysStaged || bytes <= DynamicSharedLimit();
  grid.shared_bytes = fits ? bytes : 0;
  return {columns, fits};
}

}  // namespace jaxkernels
