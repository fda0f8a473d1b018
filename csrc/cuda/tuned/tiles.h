// How a team holds a matrix in registers.
#pragma once

#include "cuda/runtime/workspace.h"
#include "cuda/tuned/staging.h"

namespace jaxkernels::tuned {

// While its matrix fits in registers, a member gets one thread, which runs the same algorithms as
// a Host lane. Returns false for other orders.
template <class S, class Body>
bool WithThreadOrder(int n, Body&& body) {
  return WithOrder<tuning::LargestOrderAlone(sizeof(S), kIsComplex<S>)>(n, body);
}

template <class S, int kOrder>
using AloneTeam = FixedTeam<1, tuning::AloneBlockThreads(kOrder * kOrder * sizeof(S))>;

// A matrix of order up to kOrder, dealt out cyclically to kLanes by kGroups threads. A column lies
// within one group, and a team is either one group within a warp, or a block of whole warps.
// Unless it kSpills, the team's slot is known to be in shared memory.
template <class S, int kOrderValue, bool kSpillsValue, bool kHeavyValue = false>
struct Tile {
  static constexpr int kOrder = kOrderValue;
  static constexpr bool kSpills = kSpillsValue, kHeavy = kHeavyValue;
  static constexpr int kLanes = tuning::TileLanes(kOrder, sizeof(S), kHeavy);
  static constexpr int kRows = CeilDiv(kOrder, kLanes);

  // As few as leave a thread enough registers, and a block at most 512 threads.
  static constexpr int kGroups = [] {
    int groups = 1;
    while (groups < 16 &&
           kRows * kOrder * int{sizeof(S)} > groups * tuning::MostTileBytesAThread(kHeavy))
      groups *= 2;
    return groups;
  }();
  static constexpr int kColumns = kOrder / kGroups;
  static_assert(kGroups == 1 || kLanes == 32);

  using Division = FixedDivision<kLanes * kGroups, tuning::TileBlockThreads(sizeof(S), kHeavy)>;
  using Team = ThreadTeam<Division, Pace::kInStep>;
  static constexpr int kStride = PaddedLength(kOrder);
  static constexpr int kBlocksAtOnce =
      tuning::TileThreadsAtOnce(kRows * kColumns * sizeof(S)) / Team::kBlockThreads;

  // For a block's slots. Rows up to kOrder can be read from each, whatever they hold.
  static constexpr size_t SharedBytes(int rows) {
    return ((Team::kPerBlock - 1) * rows + (kSpills ? std::max(rows, 1) : kOrder)) * kStride *
           sizeof(S);
  }

  static __device__ int Lane() { return threadIdx.x % kLanes; }
  static __device__ int Group() { return kGroups == 1 ? 0 : threadIdx.x / kLanes; }
  static __device__ int Row(int r) { return r * kLanes + Lane(); }
  static __device__ int Column(int c) { return c * kGroups + Group(); }
};

constexpr bool NeverHeavy(int, size_t, bool) { return false; }

// Returns body(tile) for the first tile that holds order n and for which that is true. Those that
// not every GPU has the shared memory for are followed by one that spills.
template <class S, auto kIsHeavy = NeverHeavy, class Body>
bool WithTile(int n, Body&& body) {
  const auto attempt = [&]<int... kOrder>(auto spills, Fixed<kOrder>...) {
    return (
        (n <= kOrder &&
         body(Tile<S, kOrder, spills.value != 0, kIsHeavy(kOrder, sizeof(S), kIsComplex<S>)>{})) ||
        ...);
  };
  constexpr Fixed<false> staged;
  constexpr Fixed<true> spills;
  if constexpr (sizeof(S) == 16) {
    return attempt(staged, Fixed<8>{}, Fixed<16>{}, Fixed<32>{}, Fixed<64>{}) ||
           attempt(spills, Fixed<96>{}, Fixed<128>{});
  } else {
    bool served;
    if constexpr (kIsComplex<S>) {
      served = attempt(staged, Fixed<8>{}, Fixed<16>{}, Fixed<32>{}, Fixed<64>{}, Fixed<96>{});
    } else {
      served = attempt(staged, Fixed<8>{}, Fixed<16>{}, Fixed<24>{}, Fixed<32>{}, Fixed<48>{},
                       Fixed<64>{}, Fixed<96>{});
    }
    if constexpr (sizeof(S) == 4) served = served || attempt(staged, Fixed<128>{});
    return served || attempt(spills, Fixed<128>{});
  }
}

// Where teams keep their matrices when those are not in registers: in shared memory, or if they
// do not fit, in XLA's workspace. Rows are a constant distance apart, so addresses cost nothing.
template <class S, class Tile>
struct TileSlots {
  using Team = typename Tile::Team;
  using Copy = RowCopy<Tile::kOrder, Team::kBlockThreads>;
  int rows, columns;
  S* workspace;     // Null for shared memory.
  int64_t skipped;  // Members that earlier launches have served.

  __device__ Round Members(int64_t batch) const {
    return Team{}.RoundFrom(skipped + int64_t{blockIdx.x} * Team::kPerBlock, batch);
  }
  __device__ bool InShared() const { return !Tile::kSpills || !workspace; }
  __device__ S* First() const {
    return InShared() ? DynamicShared<S>() : workspace + blockIdx.x * rows * Tile::kStride;
  }
  __device__ Matrix<S> Mine() const {
    return {First() + Team{}.Index() * rows * Tile::kStride, Tile::kStride};
  }

  __device__ __forceinline__ void Load(const void* buffer, const Round& round, bool below = true,
                                       bool above = true) const {
    const S* from = static_cast<const S*>(buffer) + round.first * rows * columns;
    const Copy copy{round.count * rows, columns};
    if (InShared()) return copy.In(DynamicShared<S>(), from, below, above);
    copy.ForEach(First(), from, true, true, [](S& to, const S& entry) { to = entry; });
    __syncthreads();
  }
  __device__ __forceinline__ void Store(void* buffer, const Round& round) const {
    S* const to = static_cast<S*>(buffer) + round.first * rows * columns;
    Copy{round.count * rows, columns}.Out(First(), to);
  }
};

// Launches kernel(problem, slots) over the batch: at once, or as many members at a time as the
// workspace holds. Returns false if there is no room.
template <class S, class Tile, class Problem>
bool LaunchWithSlots(void (*kernel)(Problem, TileSlots<S, Tile>), const Call& call,
                     const Problem& problem, int rows, int columns) {
  TileSlots<S, Tile> slots{rows, columns, nullptr, 0};
  const typename Tile::Team team{};
  const size_t bytes = Tile::SharedBytes(rows);
  if (bytes <= DeviceFor(call).dynamic_shared_bytes) {
    Grid grid = team.GridFor(call.batch);
    grid.shared_bytes = bytes;
    Launch(kernel, call, grid, problem, slots);
    return true;
  }
  slots.workspace = static_cast<S*>(call.workspace);
  while (slots.skipped < call.batch) {
    Grid grid = team.GridFor(call.batch - slots.skipped);
    if (!Tile::kSpills || !FitToWorkspace(grid, call, bytes)) return false;
    Launch(kernel, call, grid, problem, slots);
    slots.skipped += grid.blocks;
  }
  return true;
}

}  // namespace jaxkernels::tuned
