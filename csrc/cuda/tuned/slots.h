// Teams in step whose size, like the matrix's, is known only at run time, so that one kernel serves
// every shape. Each works on a matrix in a slot, and on vectors in shared memory.
#pragma once

#include <bit>

#include "cuda/runtime/workspace.h"
#include "cuda/tuned/staging.h"

namespace jaxkernels::tuned {

using SlotTeam = ThreadTeam<Division, Pace::kInStep>;

template <class S>
struct SlotBounds {
  static constexpr int kThreads = tuning::kMostTeamThreads;
  static constexpr int kRegisters = sizeof(S) == 16 ? 128 : 64;
  static constexpr int kBlocks = 65536 / kRegisters / kThreads;
};

// An array in shared memory for each team of a block.
template <class T>
struct Region {
  int offset;  // The bytes that each team has in earlier regions.
  int length;

  __device__ T* Of(const SlotTeam& team, int index) const {
    return reinterpret_cast<T*>(DynamicShared<std::byte>() + offset * team.per_block) +
           index * length;
  }
  __device__ T* Of(const SlotTeam& team) const { return Of(team, team.Index()); }
};

// Some threads' share of a set of vectors: `parts` adjacent threads take each vector together.
struct Portion {
  int first, step;  // Of the vectors.
  int part, parts;  // Of a vector's entries.
};

// Neighbours in a warp get vectors `parts` apart, which puts their entries in different banks
// whether the vectors are rows or columns.
__device__ __forceinline__ Portion PortionOf(const SlotTeam& team, int vectors) {
  const int log_parts = Min(Max(team.shift - (32 - __clz(Max(vectors, 1) - 1)), 0), 5);
  const int log_spread = Min(Max(team.shift - 5, 0), log_parts);
  const int warp = team.Rank() / 32, lane = team.Warp().Rank();
  const int within = (lane >> log_parts << log_spread) + (warp & ((1 << log_spread) - 1));
  return {within + (warp >> log_spread << (5 - log_parts + log_spread)), team.threads >> log_parts,
          lane & ((1 << log_parts) - 1), 1 << log_parts};
}

// The matrix that each team works on: in shared memory, or if `workspace` is set, there.
template <class S>
struct MatrixSlots {
  Region<S> region;
  int stride;
  S* workspace;

  // One spare element comes before the matrix.
  template <bool kShared>
  __device__ Matrix<S> Of(const SlotTeam& team, int index) const {
    S* const slot =
        kShared ? region.Of(team, index) : workspace + int64_t{blockIdx.x} * region.length;
    return {slot + 1, stride};
  }
};

// SmallDivisor is exact within these bounds.
inline bool FitsASlot(int64_t rows, int64_t columns) {
  return std::max(rows, columns) <= 1 << 14 && rows * columns <= 1 << 17;
}

// Lays out a kernel's memory and chooses its launch. Reserve the vectors, then call Finish.
class SlotPlan {
 public:
  SlotPlan(const Call& call, int64_t items)
      : call_(call), device_(DeviceFor(call)), items_(items) {}

  int ThreadsFor(int64_t entries, int entries_a_thread) const {
    if (items_ <= device_.multiprocessors) entries_a_thread = tuning::kEntriesAThreadForFew;
    const unsigned wanted = CeilDiv(entries, entries_a_thread);
    return std::min<unsigned>(std::bit_ceil(wanted), tuning::kMostTeamThreads);
  }

  // An odd length puts the arrays of neighbouring teams in different banks.
  template <class T>
  Region<T> Reserve(int length) {
    return Append<T>(std::max(length, 0) | 1);
  }

  template <class S>
  MatrixSlots<S> Finish(int threads, int rows, int columns) {
    const int stride = PaddedLength(columns), length = rows * stride + 1, vector_bytes = bytes_;
    // Teams that share a warp start an odd multiple of their size apart, to use different banks.
    const Region<S> region =
        Append<S>(threads < 32 ? (CeilDiv(length, threads) | 1) * threads : length);

    const int fewest = CeilDiv(32, threads), room = device_.dynamic_shared_bytes;
    int per_block = std::max(tuning::SlotBlockThreads(threads) / threads, 1);
    while (per_block > fewest &&
           (per_block * bytes_ > std::min(tuning::kWantedSlotBytesABlock, room) ||
            items_ < per_block * device_.multiprocessors)) {
      per_block /= 2;
    }
    team_ = {{threads, per_block}};
    grid_ = team_.GridFor(items_, bytes_);
    if (per_block * bytes_ <= room) return {region, stride, nullptr};

    grid_.shared_bytes = vector_bytes;
    fits_ =
        per_block == 1 && vector_bytes <= room && FitToWorkspace(grid_, call_, length * sizeof(S));
    return {{0, length}, stride, static_cast<S*>(call_.workspace)};
  }

  // Launches kernel(problem, team, more...), if Finish found room for it.
  template <class... Params, class Problem, class... More>
  bool TryLaunch(void (*kernel)(Params...), const Problem& problem, const More&... more) const {
    if (fits_) Launch(kernel, call_, grid_, problem, team_, more...);
    return fits_;
  }

 private:
  template <class T>
  Region<T> Append(int length) {
    const int offset = CeilDiv(bytes_, alignof(T)) * alignof(T);
    bytes_ = offset + length * sizeof(T);
    return {offset, length};
  }

  const Call& call_;
  const Device device_;
  const int64_t items_;
  SlotTeam team_{{1, 1}};
  Grid grid_{};
  int bytes_ = 0;
  bool fits_ = true;
};

}  // namespace jaxkernels::tuned
