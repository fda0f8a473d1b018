// The team (algorithms/core/team.h) of a GPU: part of a warp, or whole warps. A block holds one or
// more, each with an item of the batch.
#pragma once

#include <bit>

#include "algorithms/core/team.h"
#include "cuda/runtime/launch.h"
#include "cuda/runtime/warp.h"
#include "cuda/tuning.h"

namespace jaxkernels {

// A barrier that also tells whether any thread passed true. Never use __syncthreads_or for this:
// to save a predicate register, ptxas 13.0 repeats that barrier where its result is used, even
// in divergent code, and the block hangs.
__device__ __forceinline__ bool BlockAny(bool value) { return __syncthreads_count(value) != 0; }

template <class T>
__device__ __forceinline__ T* DynamicShared() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) std::byte dynamic_shared[];
#endif
  return reinterpret_cast<T*>(dynamic_shared);
}

// How a block is cut into teams. Their size is a power of two, or for a block's only team any
// multiple of 32.
struct Division {
  int threads, per_block;
  int shift;  // From a thread's number in its block to its team's.

  Division(int team_threads, int teams)
      : threads(team_threads), per_block(teams), shift(std::bit_width(team_threads - 1u)) {}

  JK_HOST_DEVICE int Size() const { return threads; }
  JK_HOST_DEVICE int PerBlock() const { return per_block; }
  __device__ int Lanes() const { return Min(threads, 32); }
  __device__ int Index() const { return threadIdx.x >> shift; }
  __device__ int Rank() const { return threadIdx.x & ((1 << shift) - 1); }
};

// The same, known at compile time.
template <int kTeamThreads, int kWantedBlockThreads = 128>
struct FixedDivision {
  static constexpr int kThreads = kTeamThreads;
  static constexpr int kPerBlock = kThreads > 32 ? 1 : kWantedBlockThreads / kThreads;
  static constexpr int kBlockThreads = kThreads * kPerBlock;

  JK_HOST_DEVICE int Size() const { return kThreads; }
  JK_HOST_DEVICE int PerBlock() const { return kPerBlock; }
  __device__ Fixed<Min(kThreads, 32)> Lanes() const { return {}; }
  __device__ int Index() const { return kPerBlock == 1 ? 0 : threadIdx.x / kThreads; }
  __device__ int Rank() const { return threadIdx.x % kThreads; }
};

enum class Pace {
  // A team never waits for another, so one wider than a warp has its block to itself.
  kOwn,
  // The teams of a block make the same calls with the same sizes, which makes those cheaper.
  kInStep
};

// The consecutive items that a block has in hand. Where they run out, spare teams that are in step
// go through the same motions, and write nothing to global memory.
struct Round {
  int64_t first;
  int count;
  int64_t item;  // This team's, or for a spare team the last one.
  bool active;
};

// The threads of a team that lie in one warp. They are a team themselves.
template <class Count>
struct WarpTeam {
  static constexpr bool kAlone = false;
  Count lanes;
  unsigned peers;

  __device__ int Size() const { return lanes; }
  __device__ int Rank() const { return threadIdx.x & (lanes - 1); }
  __device__ void Sync() const { __syncwarp(peers); }

  template <class T, class Combine>
  __device__ __forceinline__ T Reduce(T value, Combine combine) const {
    value = ReduceLanes(lanes, value, combine, peers);
    Sync();
    return value;
  }
};

template <class Cut, Pace kPace>
struct ThreadTeam : Cut {
  static constexpr bool kAlone = false;

  __device__ auto Warp() const {
    return WarpTeam<decltype(this->Lanes())>{
        this->Lanes(), OwnsPartOfAWarp() ? GroupMask(this->Size()) : kWholeWarp};
  }

  // These test for a whole warp first, since a mask that is not a constant costs five instructions
  // at each use.
  __device__ void Sync() const {
    if (this->Size() > 32) {
      __syncthreads();
    } else if (OwnsPartOfAWarp()) {
      Warp().Sync();
    } else {
      __syncwarp();
    }
  }

  template <class T, class Combine>
  __device__ __forceinline__ T Reduce(T value, Combine combine) const {
    if (OwnsPartOfAWarp()) return Warp().Reduce(value, combine);
    value = ReduceLanes(this->Lanes(), value, combine);
    if (const int warps = this->Size() / 32; warps > 1) {
      static_assert(sizeof(T) <= sizeof(Partial));
      T* const partials = reinterpret_cast<T*>(Partials());
      if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
      __syncthreads();
      const T* const mine = partials + this->Index() * warps;
      value = mine[0];
      JK_ROLLED
      for (int warp = 1; warp < warps; ++warp) value = combine(value, mine[warp]);
    }
    Sync();
    return value;
  }

  // Not a barrier within a warp.
  __device__ bool Any(bool value) const {
    if (this->Size() > 32) return BlockAny(value);
    return (__ballot_sync(Warp().peers, value) & GroupMask(this->Size())) != 0;
  }

  __device__ __forceinline__ Round RoundFrom(int64_t first, int64_t items) const {
    const int count = static_cast<int>(Min<int64_t>(items - first, this->PerBlock()));
    return {first, count, first + Min(this->Index(), count - 1), this->Index() < count};
  }

  // For a grid with a block for every round. Prefer this in a long unrolled kernel: around a loop,
  // the compiler hoists more addresses than there are registers.
  __device__ __forceinline__ Round OnlyRound(int64_t items) const {
    return RoundFrom(int64_t{blockIdx.x} * this->PerBlock(), items);
  }

  // For a grid of any size.
  template <class Body>
  __device__ __forceinline__ void ForEachRound(int64_t items, Body&& body) const {
    for (int64_t first = int64_t{blockIdx.x} * this->PerBlock(); first < items;
         first += int64_t{gridDim.x} * this->PerBlock()) {
      body(RoundFrom(first, items));
      kPace == Pace::kOwn ? Sync() : __syncthreads();
    }
  }

  Grid GridFor(int64_t items, size_t shared_bytes_a_team = 0) const {
    return {CeilDiv(items, this->PerBlock()), this->Size() * this->PerBlock(),
            shared_bytes_a_team * this->PerBlock()};
  }

 private:
  __device__ bool OwnsPartOfAWarp() const { return kPace == Pace::kOwn && this->Size() < 32; }

  struct alignas(16) Partial {
    std::byte bytes[16];
  };
  static __device__ Partial* Partials() {
    __shared__ Partial of_warp[tuning::kMostTeamThreads / 32];
    return of_warp;
  }
};

template <int kThreads, int kWantedBlockThreads = 128>
using FixedTeam = ThreadTeam<FixedDivision<kThreads, kWantedBlockThreads>, Pace::kInStep>;

}  // namespace jaxkernels
