// The threads that serve one matrix. How long they iterate depends on the data, so unlike a Team a
// crew never waits for another: it is one thread, or a whole block of any size.
#pragma once

#include "algorithms/reflector.h"
#include "cuda/staging.h"

namespace jaxkernels::schur {

struct ThreadCrew {
  static constexpr bool kAlone = true;
  static constexpr int kMostBlockThreads = 32;

  static __device__ int Rank() { return 0; }
  static __device__ int Size() { return 1; }
  static __device__ void Sync() {}
  template <class T, class Combine>
  static __device__ T Reduce(T value, Combine) {
    return value;
  }
};

struct BlockCrew {
  static constexpr bool kAlone = false;
  static constexpr int kMostBlockThreads = 512;

  static __device__ int Rank() { return threadIdx.x; }
  static __device__ int Size() { return blockDim.x; }
  static __device__ void Sync() { __syncthreads(); }

  // Gives every thread the `combine` of all their values. It is also a Sync.
  template <class T, class Combine>
  static __device__ __forceinline__ T Reduce(T value, Combine combine) {
    __shared__ T partials[kMostBlockThreads / 32];
    value = GroupReduce<32>(value, combine);
    if (Size() > 32) {
      if (Rank() % 32 == 0) partials[Rank() / 32] = value;
      Sync();
      value = partials[0];
#pragma unroll 1
      for (int warp = 1; warp < Size() / 32; ++warp) value = combine(value, partials[warp]);
    }
    Sync();
    return value;
  }
};

struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return Max(a, b);
  }
};

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

template <class T>
__device__ __forceinline__ void Exchange(T& a, T& b) {
  const T kept = a;
  a = b;
  b = kept;
}

// Shares the indices in [begin, end) among the crew.
template <class Crew, class Body>
__device__ __forceinline__ void Share(int begin, int end, Body&& body) {
#pragma unroll 1
  for (int i = begin + Crew::Rank(); i < end; i += Crew::Size()) body(i);
}

// The same, beginning with the last thread, so that it can overlap with a Share.
template <class Crew, class Body>
__device__ __forceinline__ void ShareFromLast(int begin, int end, Body&& body) {
#pragma unroll 1
  for (int i = begin + Crew::Size() - 1 - Crew::Rank(); i < end; i += Crew::Size()) body(i);
}

// Calls body(i, j) for each entry of a square matrix. A column belongs to one thread.
template <class Crew, class Body>
__device__ __forceinline__ void ShareEntries(int n, Body&& body) {
  Share<Crew>(0, n, [&](int j) {
#pragma unroll 2
    for (int i = 0; i < n; ++i) body(i, j);
  });
}

}  // namespace jaxkernels::schur
