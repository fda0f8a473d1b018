// Moving a group's members between XLA's buffers and each lane's arrays.
//
// `place(member, entry)` is an index into the buffer, and a member has `kRun` adjacent entries at a
// time. If that is more than one, they pass through shared memory, so that adjacent lanes touch
// adjacent addresses.
#pragma once

#include "cuda/fused/device/group.h"

namespace jaxkernels::fused {

template <class T>
inline constexpr int kTileEntries = sizeof(T) == 8 ? 16 : 32;

// The warp's own.
__forceinline__ void* TileMemory() {
  __shared__ u64 tiles[kMostWarpsInBlock][kLanes * (kTileEntries<u64> + 1)];
  return tiles[threadIdx.x / kLanes];
}

// kCount entries of each lane. The odd pitch keeps a column out of one bank.
template <class T, int kCount>
struct Tile {
  T* cells = static_cast<T*>(TileMemory());

  __forceinline__ T& operator()(u32 lane, u32 entry) const {
    return cells[lane * (kCount | 1) + entry];
  }

  template <class Array>
  __forceinline__ void Fill(Array array) const {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kCount; ++i) (*this)(Lane(), i) = array[i];
    __syncwarp();
  }

  // Calls body(lane, entry) for this lane's share of the cells, in the buffer's order.
  template <int kRun, class Body>
  __forceinline__ void ForShare(Body body) const {
    constexpr u32 kPiece = kRun < kCount ? kRun : kCount;
#pragma unroll 8
    for (int i = 0; i < kCount; ++i) {
      const u32 cell = i * kLanes + Lane(), piece = cell / kPiece;
      body(piece % kLanes, piece / kLanes * kPiece + cell % kPiece);
    }
  }
};

// Calls body(tile, first entry) for tiles that cover a member, and hold whole runs if they can.
template <class T, int kEntries, int kRun, class Body>
__forceinline__ void ForTiles(Body body) {
  constexpr int kStep = kRun < kTileEntries<T> ? kTileEntries<T> / kRun * kRun : kTileEntries<T>;
  constexpr int kWhole = kEntries / kStep * kStep;
  if constexpr (kWhole > 0) {
#pragma unroll(kEntries <= kMostInRegisters ? kWhole / kStep : 1)
    for (int first = 0; first < kWhole; first += kStep) body(Tile<T, kStep>(), first);
  }
  if constexpr (kWhole < kEntries) body(Tile<T, kEntries - kWhole>(), kWhole);
}

template <u32 kMembers, int kEntries, int kRun, class T, class Array, class Place>
__forceinline__ void Read(u32 group, Array array, const T* buffer, Place place) {
  if constexpr (kRun == 1) {
#pragma unroll(kEntries <= kMostInRegisters ? kEntries : 8)
    for (int i = 0; i < kEntries; ++i)
      array[i] = buffer[place(MemberIn<kMembers>(group, Lane()), i)];
  } else {
    ForTiles<T, kEntries, kRun>([&]<int kCount>(Tile<T, kCount> tile, int first) {
      __syncwarp();
      tile.template ForShare<kRun>([&](u32 lane, u32 i) {
        tile(lane, i) = buffer[place(MemberIn<kMembers>(group, lane), first + i)];
      });
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kCount; ++i) array[first + i] = tile(Lane(), i);
    });
  }
}

template <u32 kMembers, int kEntries, int kRun, class T, class Array, class Place>
__forceinline__ void Write(u32 group, Array array, T* buffer, Place place) {
  const auto put = [&](u32 lane, u32 entry, T value) {
    const u32 member = group * kLanes + lane;
    if (kMembers % kLanes == 0 || member < kMembers) buffer[place(member, entry)] = value;
  };
  if constexpr (kRun == 1) {
#pragma unroll(kEntries <= kMostInRegisters ? kEntries : 8)
    for (int i = 0; i < kEntries; ++i) put(Lane(), i, array[i]);
  } else {
    ForTiles<T, kEntries, kRun>([&](auto tile, int first) {
      tile.Fill(array + first);
      tile.template ForShare<kRun>([&](u32 lane, u32 i) { put(lane, first + i, tile(lane, i)); });
    });
  }
}

// Adds the members, always in the same order, into the group's row of `rows`.
template <u32 kMembers, int kEntries, class T, class Array>
__forceinline__ void Sum(u32 group, Array array, T* rows) {
  const u32 members = kMembers - group * kLanes;
  ForTiles<T, kEntries, 1>([&]<int kCount>(Tile<T, kCount> tile, int first) {
    tile.Fill(array + first);
    if (Lane() >= kCount) return;
    T total{};
#pragma unroll 1
    for (u32 lane = 0; lane < kLanes; lane += 4) {
      const auto term = [&](u32 i) { return lane + i < members ? tile(lane + i, Lane()) : T{}; };
      total += (term(0) + term(1)) + (term(2) + term(3));
    }
    rows[u64{group} * kEntries + first + Lane()] = total;
  });
}

}  // namespace jaxkernels::fused
