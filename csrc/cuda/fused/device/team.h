// For groups whose members each have several threads. A team's arrays are in shared memory or the
// workspace, and the generated code orders its accesses to them with __syncwarp.
#pragma once

#include <cstring>

#include "cuda/fused/device/group.h"

namespace jaxkernels::fused {

template <int kWidth>
__forceinline__ u32 Rank() {
  return Lane() / kWidth;
}

// The warp's share of its block's shared memory.
template <int kWarps, int kBytes>
__forceinline__ u8* CommonMemory() {
  struct alignas(16) Share {
    u8 bytes[kBytes];
  };
  __shared__ Share shares[kWarps];
  return shares[kWarps == 1 ? 0 : threadIdx.x / kLanes].bytes;
}

// Another lane's `value`. All the `peers` must call it together.
template <class T>
__forceinline__ T FromLane(u32 peers, u32 lane, T value) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (u32& word : words) word = __shfl_sync(peers, word, lane);
  memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

template <int kWidth, class T>
__forceinline__ T OfRank(T value, u32 rank) {
  return FromLane(kAllLanes, rank * kWidth + Lane() % kWidth, value);
}

// Gives a team's threads the `combine` of all their values.
template <int kWidth, class T, class Combine>
__forceinline__ T AcrossTeam(T value, Combine combine, u32 peers = kAllLanes) {
#pragma unroll
  for (u32 distance = kLanes / 2; distance >= kWidth; distance /= 2) {
    value = combine(value, FromLane(peers, Lane() ^ distance, value));
  }
  return value;
}

// As in algorithms/core/team.h. Members may take different numbers of steps in an algorithm.
template <int kWidth>
struct MemberTeam {
  static constexpr bool kAlone = false;

  __forceinline__ int Rank() const { return fused::Rank<kWidth>(); }
  __forceinline__ int Size() const { return kLanes / kWidth; }
  __forceinline__ void Sync() const { __syncwarp(Peers()); }

  template <class T, class Combine>
  __forceinline__ T Reduce(T value, Combine combine) const {
    value = AcrossTeam<kWidth>(value, combine, Peers());
    Sync();
    return value;
  }

 private:
  __forceinline__ u32 Peers() const { return kAllLanes / ((1u << kWidth) - 1) << Lane() % kWidth; }
};

// Calls body(entry) for this thread's share of a member's entries.
template <int kEntries, int kWidth, class Body>
__forceinline__ void ShareTransfer(Body body) {
  constexpr u32 kThreads = kLanes / kWidth, kWhole = kEntries / kThreads * kThreads;
#pragma unroll 8
  for (u32 first = 0; first != kWhole; first += kThreads) body(first + Rank<kWidth>());
  if (kWhole + Rank<kWidth>() < kEntries) body(kWhole + Rank<kWidth>());
}

// The rest do what their namesakes in transfer.h do.

template <u32 kMembers, int kEntries, class T, int kWidth, class Place>
__forceinline__ void ReadByTeam(u32 group, Interleaved<T, kWidth> array, const T* buffer,
                                Place place) {
  const u32 member = MemberIn<kMembers, kWidth>(group, Lane() % kWidth);
  ShareTransfer<kEntries, kWidth>([&](u32 i) { array[i] = buffer[place(member, i)]; });
}

template <u32 kMembers, int kEntries, class T, int kWidth, class Place>
__forceinline__ void WriteByTeam(u32 group, Interleaved<T, kWidth> array, T* buffer, Place place) {
  const u32 member = group * kWidth + Lane() % kWidth;
  if (kMembers % kWidth != 0 && member >= kMembers) return;
  ShareTransfer<kEntries, kWidth>([&](u32 i) { buffer[place(member, i)] = array[i]; });
}

template <u32 kMembers, int kEntries, class T, int kWidth>
__forceinline__ void SumByTeam(u32 group, Interleaved<T, kWidth> array, T* rows) {
  const T* const first = array.first - Lane() % kWidth;
  const u32 members = kMembers - group * kWidth;
  ShareTransfer<kEntries, 1>([&](u32 i) {
    T total{};
#pragma unroll
    for (u32 member = 0; member < kWidth; ++member) {
      if (member < members) total += first[u64{i} * kWidth + member];
    }
    rows[u64{group} * kEntries + i] = total;
  });
}

}  // namespace jaxkernels::fused
