// Exact transformations that prepare a matrix for the QR iteration.
#pragma once

#include "algorithms/balancing.h"
#include "algorithms/scaling.h"
#include "cuda/schur/slot.h"

namespace jaxkernels::schur {

// The largest part of any entry, or infinity if one is not finite.
template <class Crew, class S>
__device__ __forceinline__ RealOf<S> LargestPart(const Slot<S>& slot) {
  using R = RealOf<S>;
  R largest = 0, probe = 0;
  ShareEntries<Crew>(slot.n, [&](int i, int j) {
    largest = Max(largest, AbsMax(slot.h(i, j)));
    probe += ZeroIfFinite(slot.h(i, j));
  });
  return Crew::Reduce(probe == 0 ? largest : Infinity<R>(), Larger{});
}

// Divides the matrix by the WorkingUnit of its `largest` part, and returns that unit.
template <class Crew, class S>
__device__ __forceinline__ RealOf<S> ScaleToUnit(const Slot<S>& slot, RealOf<S> largest) {
  const RealOf<S> unit = WorkingUnit(largest), scale = InversePowerOfTwo(unit);
  ShareEntries<Crew>(slot.n, [&](int i, int j) { slot.h(i, j) = slot.h(i, j) * scale; });
  Crew::Sync();
  return unit;
}

// Outside these rows and columns the matrix is upper triangular.
struct Core {
  int begin, end;
};

// The last row of the core that is zero off the diagonal, or -1.
template <class Crew, class S>
__device__ __forceinline__ int FindIsolatedRow(SmallMatrix<S> a, Core core) {
  int found = -1;
  Share<Crew>(core.begin, core.end, [&](int i) {
    int j = core.begin;
    while (j < core.end && (j == i || Abs1(a(i, j)) == 0)) ++j;
    if (j == core.end) found = i;
  });
  return Crew::Reduce(found, Larger{});
}

// Permutes to the corners the eigenvalues that can be read off the diagonal.
template <class Crew, class S>
__device__ __forceinline__ Core PermuteToCorners(const Slot<S>& slot) {
  Core core{0, slot.n};
  for (bool columns = false; core.end - core.begin > 1;) {
    const int from = FindIsolatedRow<Crew>(slot.h.TransposedIf(columns), core);
    if (from < 0) {
      if (columns) break;
      columns = true;
      continue;
    }
    const int to = columns ? core.begin++ : --core.end;
    if (from == to) continue;
    Share<Crew>(0, slot.n, [&](int j) { Exchange(slot.h(from, j), slot.h(to, j)); });
    if (Crew::Rank() == 0) Exchange(slot.order[from], slot.order[to]);
    Crew::Sync();
    Share<Crew>(0, slot.n, [&](int i) { Exchange(slot.h(i, from), slot.h(i, to)); });
    Crew::Sync();
  }
  return core;
}

template <class R>
struct CrossNorms {
  R column, row;
};

// The 1-norms of column and row `k` of the core. Counting the diagonal stops the balancing of a
// nearly triangular matrix, which would spoil its eigenvectors.
template <class Crew, class S, class R = RealOf<S>>
__device__ __forceinline__ CrossNorms<R> NormsThrough(SmallMatrix<S> a, Core core, int k) {
  using Norms = CrossNorms<R>;
  Norms sums{};
  Share<Crew>(core.begin, core.end, [&](int i) {
    sums.column += Abs1(a(i, k));
    sums.row += Abs1(a(k, i));
  });
  return Crew::Reduce(sums,
                      [](Norms x, Norms y) { return Norms{x.column + y.column, x.row + y.row}; });
}

// Evens out the norms of the core's rows and columns by a diagonal similarity in powers of two.
// The matrix must be in the working range. Returns whether it changed.
template <class Crew, class S>
__device__ __forceinline__ bool EvenOutNorms(const Slot<S>& slot, Core core) {
  using R = RealOf<S>;
  // Entries outside the core grow by up to this factor, and must stay finite.
  constexpr R kMostScale = Limits<R>::kMax * R(0x1p-28);
  int passes = 0;
  for (bool changed = true; changed && passes < balancing::kMostPasses; ++passes) {
    changed = false;
    for (int k = core.begin; k < core.end; ++k) {
      const R before = slot.scales[slot.order[k]];
      const auto [column, row] = NormsThrough<Crew>(slot.h, core, k);
      const R lesser = Min(column, row);
      if (lesser == 0 || Max(column, row) <= R(balancing::kLeastImbalance) * lesser) continue;
      const R wanted = PowerOfTwoBelow(Sqrt(2 * row) / Sqrt(column));
      const R after = PowerOfTwoBelow(Min(Max(before * wanted, 1 / kMostScale), kMostScale));
      if (after == before) continue;
      const R factor = after / before, inverse = InversePowerOfTwo(factor);
      changed = true;
      Share<Crew>(0, slot.n, [&](int i) {
        if (i == k) {
          slot.scales[slot.order[k]] = after;
        } else {
          slot.h(i, k) = slot.h(i, k) * factor;
          slot.h(k, i) = slot.h(k, i) * inverse;
        }
      });
      Crew::Sync();
    }
  }
  return passes > 1;
}

// Whether balancing, which left the matrix `shrinkage` times as large, may spoil its eigenvectors.
template <class S, class R = RealOf<S>>
__device__ __forceinline__ bool BalanceIsDoubtful(const Slot<S>& slot, R shrinkage) {
  R least = slot.scales[0], greatest = least;
#pragma unroll 1
  for (int i = 1; i < slot.n; ++i) {
    least = Min(least, slot.scales[i]);
    greatest = Max(greatest, slot.scales[i]);
  }
  return ScalingIsDoubtful(least, greatest, shrinkage);
}

}  // namespace jaxkernels::schur
