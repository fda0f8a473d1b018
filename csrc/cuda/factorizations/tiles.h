// How a team holds a matrix in registers, tuned on an H100.
#pragma once

#include "cuda/staging.h"

namespace jaxkernels {

// While its matrix fits in registers, a member gets one thread, which runs the same algorithms as
// a Host lane. Returns false for other orders.
template <class S, class Body>
bool WithThreadOrder(int n, Body&& body) {
  if (n < 1 || n > (kIsComplex<S> ? 4 : sizeof(S) == 4 ? 8 : 6)) return false;
  if constexpr (kIsComplex<S>) {
    WithCapacity<1, 2, 3, 4>(n, body);
  } else if constexpr (sizeof(S) == 4) {
    WithCapacity<1, 2, 3, 4, 5, 6, 7, 8>(n, body);
  } else {
    WithCapacity<1, 2, 3, 4, 5, 6>(n, body);
  }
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
  static constexpr int kStride = PaddedLength(kOrder);
  static constexpr bool kAlwaysStaged = kOrder * kStride * sizeof(S) <= kAlwaysShared;
  // Caps a thread's registers at 80, or at 128 if its tile is large.
  static constexpr int kBlocksAtOnce =
      (kRows * kColumns * sizeof(S) <= 128 ? 768 : 512) / Team::kBlockThreads;

  static __device__ int Lane() { return threadIdx.x % kLanes; }
  static __device__ int Group() { return kGroups == 1 ? 0 : threadIdx.x / kLanes; }
  static __device__ int Row(int r) { return r * kLanes + Lane(); }
  static __device__ int Column(int c) { return c * kGroups + Group(); }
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

// Where teams keep their matrices when those are not in registers: in shared memory, or if they
// do not fit, in XLA's workspace. Rows are a constant distance apart, so addresses cost nothing.
template <class S, class Tile>
struct Slots {
  using Team = typename Tile::Team;
  int rows;
  SmallDivisor columns;
  S* workspace;     // Null for shared memory.
  int64_t skipped;  // Members that earlier launches have served.

  __device__ Round Members(int64_t batch) const {
    return RoundFrom<Team>(skipped + int64_t{blockIdx.x} * Team::kPerBlock, batch);
  }
  __device__ bool InShared() const { return Tile::kAlwaysStaged || !workspace; }
  __device__ S* First() const {
    return InShared() ? DynamicShared<S>() : workspace + blockIdx.x * rows * Tile::kStride;
  }
  __device__ SmallMatrix<S> Mine() const {
    return {First() + Team::Index() * rows * Tile::kStride, Tile::kStride};
  }

  __device__ __forceinline__ void Load(const void* buffer, const Round& round, bool below = true,
                                       bool above = true) const {
    const S* from = static_cast<const S*>(buffer) + round.first * rows * columns.value;
    const RowLayout layout{columns, Tile::kStride};
    if (InShared()) {
      return StageIn(DynamicShared<S>(), from, round.count * rows, layout, WholeBlock<Team>(),
                     below, above);
    }
    for (int i = threadIdx.x; i < rows * columns.value; i += Team::kThreads)
      First()[layout.Place(i)] = from[i];
    __syncthreads();
  }
  __device__ __forceinline__ void Store(void* buffer, const Round& round) const {
    StageOut(static_cast<S*>(buffer) + round.first * rows * columns.value, First(),
             round.count * rows, {columns, Tile::kStride}, WholeBlock<Team>());
  }
};

// Launches kernel(problem, slots) over the batch: at once, or as many members at a time as the
// workspace holds.
template <class S, class Tile, class Problem>
void LaunchWithSlots(void (*kernel)(Problem, Slots<S, Tile>), const Call& call,
                     const Problem& problem, int rows, int columns) {
  // Threads whose rows are padding read the last row, so there must be one.
  const size_t bytes = std::max(rows, 1) * Tile::kStride * sizeof(S);
  Slots<S, Tile> slots{rows, columns, nullptr, 0};
  if (Tile::kAlwaysStaged || bytes <= DynamicSharedLimit()) {
    return Launch(kernel, call, Tile::Team::GridFor(call.batch, bytes), problem, slots);
  }
  slots.workspace = static_cast<S*>(call.workspace);
  while (slots.skipped < call.batch) {
    Grid grid = Tile::Team::GridFor(call.batch - slots.skipped);
    FitToWorkspace(grid, call, bytes);
    Launch(kernel, call, grid, problem, slots);
    slots.skipped += grid.blocks;
  }
}

}  // namespace jaxkernels
