// A block computes a tile of a product, in its threads' registers. It stages slabs of the factors
// in shared memory, and loads the next ones while it multiplies.
#pragma once

#include "algorithms/core/summation.h"
#include "cuda/blocked/product.h"

namespace jaxkernels::blocked {

inline constexpr int kTileThreads = 128;

// Terms in a slab.
template <class S>
inline constexpr int kDepth = 64 / sizeof(S);

// A thread has every (kLength / kEach)th row of a slab, so that it and its neighbours write
// adjacent results. Those rows are stored side by side, 16 bytes at a time.
template <class S, int kLength, int kEach>
struct Slab {
  static constexpr int kOwners = kLength / kEach, kPacked = 16 / sizeof(S);
  struct alignas(16) Pack {
    S entries[kPacked];
  };
  Pack packs[kDepth<S>][kLength / kPacked + 1];

  __device__ S& At(int row, int term) {
    const int number = row / kOwners;
    return packs[term][number / kPacked * kOwners + row % kOwners].entries[number % kPacked];
  }

  __device__ __forceinline__ void Read(int owner, int term, S (&values)[kEach]) const {
    For(0, Fixed<kEach / kPacked>{}, [&](int p) {
      const Pack pack = packs[term][p * kOwners + owner];
      For(0, Fixed<kPacked>{}, [&](int e) { values[p * kPacked + e] = pack.entries[e]; });
    });
  }
};

// This thread's share of a slab on its way to shared memory. Terms run along the factor's rows.
template <class S, int kLength>
class Loader {
 public:
  __device__ Loader(const Factor<S>& factor, int member, int first_row, int rows)
      : factor_(factor), matrix_(factor.stack.Of(member)), first_row_(first_row), rows_(rows) {}

  __device__ __forceinline__ void Load(int first_term, int terms) {
    const S* const corner = &matrix_(first_row_, first_term);
    ForEachOfMine([&](S& value, int row, int term) {
      const bool inside = row < rows_ - first_row_ && term < terms - first_term;
      value = inside ? corner[row * matrix_.row_stride + term * matrix_.column_stride] : S{};
    });
  }

  template <int kEach>
  __device__ __forceinline__ void Store(Slab<S, kLength, kEach>& slab, int first_term, int terms) {
    const int lead = first_row_ - first_term;  // Of the row over the term, in the corner.
    const bool lower = factor_.form == Form::kUnitLower;
    if (factor_.form != Form::kDense && (lower ? lead < kDepth<S> : lead > -kLength)) {
      ForEachOfMine([&](S& value, int row, int term) {
        const int below = lead + row - term;
        if (lower ? below > 0 : below < 0) return;
        value = FromParts<S>(below == 0 && term < terms - first_term);
      });
    }
    ForEachOfMine(
        [&](S& value, int row, int term) { slab.At(row, term) = factor_.stack.Value(value); });
  }

 private:
  static constexpr int kCount = kLength * kDepth<S> / kTileThreads;

  template <class Body>
  __device__ __forceinline__ void ForEachOfMine(Body&& body) {
    const int t = threadIdx.x;
    if (factor_.stack.RowsAreContiguous()) {
      For(0, Fixed<kCount>{}, [&](int r) {
        body(values_[r], t / kDepth<S> + r * (kTileThreads / kDepth<S>), t % kDepth<S>);
      });
    } else {
      For(0, Fixed<kCount>{}, [&](int r) {
        body(values_[r], t % kLength, t / kLength + r * (kTileThreads / kLength));
      });
    }
  }

  const Factor<S>& factor_;
  const Matrix<S> matrix_;
  const int first_row_, rows_;
  S values_[kCount];
};

template <class S, int kRows, int kColumns>
struct ProductTile {
  static constexpr int kColumnsAThread = 4;
  static constexpr int kRowsAThread = kRows * kColumns / kTileThreads / kColumnsAThread;
  static constexpr int kDown = kRows / kRowsAThread, kAcross = kColumns / kColumnsAThread;
  struct Slabs {
    Slab<S, kRows, kRowsAThread> left;
    Slab<S, kColumns, kColumnsAThread> right;
  };

  S sums[kRowsAThread][kColumnsAThread] = {};

  // Calls body(i, j, sum) for this thread's entries of the tile.
  template <class Body>
  __device__ __forceinline__ void ForEach(Body&& body) {
    const int y = threadIdx.x / kAcross, x = threadIdx.x % kAcross;
    ForEachSlot([&](int i, int j) { body(y + i * kDown, x + j * kAcross, sums[i][j]); });
  }

  // With kInRuns it sums as SumInRuns does, which takes twice the registers for each result.
  template <bool kInRuns = false>
  __device__ __forceinline__ void Multiply(Slabs& slabs, Loader<S, kRows> a, Loader<S, kColumns> b,
                                           int terms) {
    a.Load(0, terms);
    b.Load(0, terms);
    S totals[kRowsAThread][kColumnsAThread] = {};
    JK_ROLLED
    for (int first = 0; first < terms; first += kDepth<S>) {
      __syncthreads();
      a.Store(slabs.left, first, terms);
      b.Store(slabs.right, first, terms);
      __syncthreads();
      if (const int next = first + kDepth<S>; next < terms) {
        a.Load(next, terms);
        b.Load(next, terms);
      }
      For(0, Fixed<kDepth<S>>{}, [&](int term) {
        S u[kRowsAThread], v[kColumnsAThread];
        slabs.left.Read(threadIdx.x / kAcross, term, u);
        slabs.right.Read(threadIdx.x % kAcross, term, v);
        ForEachSlot([&](int i, int j) { sums[i][j] = PlusProduct(sums[i][j], u[i], v[j]); });
      });
      if (!kInRuns || (first + kDepth<S>) % kSummedRun != 0) continue;
      ForEachSlot([&](int i, int j) {
        const S total = totals[i][j] + sums[i][j];
        sums[i][j] = sums[i][j] - (total - totals[i][j]);
        totals[i][j] = total;
      });
    }
    if (kInRuns) ForEachSlot([&](int i, int j) { sums[i][j] = totals[i][j] + sums[i][j]; });
  }

 private:
  template <class Body>
  static __device__ __forceinline__ void ForEachSlot(Body&& body) {
    For(0, Fixed<kRowsAThread>{},
        [&](int i) { For(0, Fixed<kColumnsAThread>{}, [&](int j) { body(i, j); }); });
  }
};

}  // namespace jaxkernels::blocked
