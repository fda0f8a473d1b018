// Householder reflectors, made and applied by a crew. A reflector's vector is the first column of
// a view, with its leading 1 stored. Each function leaves the barrier after it to its caller.
#pragma once

#include "algorithms/reflector.h"
#include "cuda/decompositions/band_iterations.h"
#include "cuda/decompositions/crews.h"

namespace jaxkernels {

// A vector longer than this is shared by a whole warp, and still leaves each thread a long sum.
inline constexpr int kLongestPlainVector = 2048;

// The view whose first entry is (i, j).
template <class S>
__device__ __forceinline__ SmallMatrix<S> From(SmallMatrix<S> a, int i, int j) {
  return {&a(i, j), a.row_stride, a.column_stride};
}

// Turns the first column of `x` into the vector of the reflector that reduces it to `beta`.
template <class S>
__device__ __forceinline__ void CrewMakeReflector(const Crew& crew, SmallMatrix<S> x, int length,
                                                  S& tau, RealOf<S>& beta) {
  using R = RealOf<S>;
  if (crew.Rank() >= 32) return;
  const int lanes = crew.Lanes(), first = 1 + crew.Lane();
  const S head = x(0, 0);
  R largest = 0, squares[1] = {};
#pragma unroll 1
  for (int i = first; i < length; i += lanes) largest = Max(largest, AbsMax(x(i, 0)));
  largest = ReduceLanes(lanes, largest, [](R a, R b) { return Max(a, b); });
  const R scale = ReflectorScale(head, largest);
  const auto add = [&](int i) { squares[0] += AbsSquared(x(i, 0) * scale); };
  if (length > kLongestPlainVector) {
    SumInRuns(squares, first, length, lanes, add);
  } else {
#pragma unroll 1
    for (int i = first; i < length; i += lanes) add(i);
  }
  const Reflector<S> reflector = ReflectorFromSums(head, largest, SumLanes(lanes, squares[0]));
#pragma unroll 1
  for (int i = first; i < length; i += lanes) x(i, 0) = reflector.VectorEntry(x(i, 0));
  __syncwarp();
  if (crew.Lane() == 0) {
    x(0, 0) = FromParts<S>(1);
    tau = reflector.tau;
    beta = reflector.beta;
  }
}

// v^H a for the first column of each, in all the threads that share that column.
template <bool kTall, class S>
__device__ __forceinline__ S SharedDot(const Share& share, SmallMatrix<S> v, SmallMatrix<S> a,
                                       int length) {
  S sum[1] = {};
  const auto add = [&](int i) { sum[0] = PlusProduct(sum[0], Conj(v(i, 0)), a(i, 0)); };
  if (kTall && length > kLongestPlainVector) {
    SumInRuns(sum, share.part, length, share.parts, add);
  } else {
#pragma unroll 4
    for (int i = share.part; i < length; i += share.parts) add(i);
  }
  return SumLanes(share.parts, sum[0]);
}

// a = (I - tau v v^H) a.
template <class S>
__device__ __forceinline__ void CrewReflect(const Share& share, SmallMatrix<S> v, S tau,
                                            SmallMatrix<S> a, int rows, int columns) {
  if (Abs1(tau) == 0) rows = 0;
  for (int base = 0; base < columns; base += share.step) {
    const int j = base + share.first, length = j < columns ? rows : 0;
    const SmallMatrix<S> column = From(a, 0, j);
    const S weight = tau * SharedDot</*kTall=*/true>(share, v, column, length);
    // Loading a group before storing any of it lets the loads overlap.
    constexpr int kGroup = 4;
    int i = share.part;
#pragma unroll 1
    for (; i + (kGroup - 1) * share.parts < length; i += kGroup * share.parts) {
      S updated[kGroup];
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) {
        updated[g] =
            MinusProduct(column(i + g * share.parts, 0), v(i + g * share.parts, 0), weight);
      }
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) column(i + g * share.parts, 0) = updated[g];
    }
#pragma unroll 1
    for (; i < length; i += share.parts) column(i, 0) = MinusProduct(column(i, 0), v(i, 0), weight);
  }
}

// Overwrites `count` reflectors with the first `columns` columns of their product. It reads only
// the entries below the diagonal of the first `count` columns.
template <class S>
__device__ __forceinline__ void CrewFormProduct(const Crew& crew, SmallMatrix<S> a, int rows,
                                                int columns, const S* tau, int count) {
  const Share share = crew.ShareOf(columns);
  for (int j = share.first; j < columns; j += share.step) {
    const int end = j < count ? j + 1 : rows;
#pragma unroll 1
    for (int i = share.part; i < end; i += share.parts) a(i, j) = FromParts<S>(i == j);
  }
  for (int k = count - 1; k >= 0; --k) {
    const SmallMatrix<S> v = From(a, k, k);
    crew.Sync();
    const S t = tau[k];
    CrewReflect(share, v, t, From(v, 0, 1), rows - k, columns - k - 1);
    crew.Sync();
#pragma unroll 1
    for (int i = crew.Rank(); i < rows - k; i += crew.threads) {
      v(i, 0) = MinusProduct(FromParts<S>(i == 0), t, v(i, 0));
    }
  }
}

// Gives `a` the first row and column of the identity.
template <class S>
__device__ __forceinline__ void CrewSetBorder(const Crew& crew, SmallMatrix<S> a, int n) {
  for (int i = crew.Rank(); i < n; i += crew.threads) a(i, 0) = a(0, i) = FromParts<S>(i == 0);
}

// QR, with the diagonal of R kept apart.
template <class S>
__device__ __forceinline__ void CrewFactor(const Crew& crew, SmallMatrix<S> a, int m, int n, S* tau,
                                           RealOf<S>* diagonal) {
  const Share share = crew.ShareOf(n);
  for (int k = 0; k < Min(m, n); ++k) {
    const SmallMatrix<S> v = From(a, k, k);
    CrewMakeReflector(crew, v, m - k, tau[k], diagonal[k]);
    crew.Sync();
    CrewReflect(share, v, Conj(tau[k]), From(v, 0, 1), m - k, n - k - 1);
    crew.Sync();
  }
}

// a = H^H a H, for H = I - tau v v^H. `product` is scratch.
template <class S>
__device__ __forceinline__ void ReflectBothSides(const Crew& crew, const Share& share,
                                                 SmallMatrix<S> v, S tau, SmallMatrix<S> a, int n,
                                                 S* product) {
  using R = RealOf<S>;
  for (int base = 0; base < n; base += share.step) {
    const int j = base + share.first;
    const S dot = SharedDot</*kTall=*/false>(share, v, From(a, 0, j), j < n ? n : 0);
    if (j < n && share.part == 0) product[j] = tau * Conj(dot);
  }
  crew.Sync();
  R overlap = 0;
#pragma unroll 1
  for (int i = crew.Lane(); i < n; i += crew.Lanes())
    overlap += Re(Conj(product[i]) * v(i, 0) * tau);
  overlap = SumLanes(crew.Lanes(), overlap);

  for (int j = share.first; j < n; j += share.step) {
    const S v_weight = Conj(product[j] - v(j, 0) * overlap), product_weight = Conj(v(j, 0));
    const auto updated = [&](int i) {
      return MinusProduct(MinusProduct(a(i, j), v(i, 0), v_weight), product[i], product_weight);
    };
    constexpr int kGroup = 4;
    int i = share.part;
#pragma unroll 1
    for (; i + (kGroup - 1) * share.parts < n; i += kGroup * share.parts) {
      S group[kGroup];
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) group[g] = updated(i + g * share.parts);
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) a(i + g * share.parts, j) = group[g];
    }
#pragma unroll 1
    for (; i < n; i += share.parts) a(i, j) = updated(i);
  }
}

// Reduces a Hermitian matrix, both of whose triangles are filled in, to a real band. Reflector k
// starts in row k + 1 of column k.
template <class S>
__device__ __forceinline__ void CrewTridiagonalize(const Crew& crew, SmallMatrix<S> a, int n,
                                                   S* tau, Band<RealOf<S>>* band, S* product) {
  const Share share = crew.ShareOf(n);
  for (int k = 0; k + 1 < n; ++k) {
    const SmallMatrix<S> v = From(a, k + 1, k);
    CrewMakeReflector(crew, v, n - k - 1, tau[k], band[k].coupling);
    crew.Sync();
    if (k + 2 == n) break;  // A reflector of length 1 is a phase, which cancels.
    ReflectBothSides(crew, share, v, tau[k], From(v, 0, 1), n - k - 1, product);
    crew.Sync();
  }
  for (int i = crew.Rank(); i < n; i += crew.threads) band[i].diagonal = Re(a(i, i));
}

}  // namespace jaxkernels
