// Householder reflectors, made and applied by a team. A reflector's vector is the first column of
// a view, with its leading 1 stored. Each function leaves the barrier after it to its caller.
#pragma once

#include "algorithms/steps/reflector.h"
#include "cuda/tuned/band_iterations.h"
#include "cuda/tuned/slots.h"

namespace jaxkernels::tuned {

// A vector longer than this is shared by a whole warp, and still leaves each thread a long sum.
inline constexpr int kLongestPlainVector = 2048;

// Turns the first column of `x` into the vector of the reflector that reduces it to `beta`.
template <class S>
__device__ __forceinline__ void TeamMakeReflector(const SlotTeam& team, Matrix<S> x, int length,
                                                  S& tau, RealOf<S>& beta) {
  if (team.Rank() >= 32) return;
  const Reflector<S> reflector =
      MakeReflector(team.Warp(), x.Column(0), 0, length, length > kLongestPlainVector);
  if (team.Rank() == 0) {
    x(0, 0) = FromParts<S>(1);
    tau = reflector.tau;
    beta = reflector.beta;
  }
}

// v^H a for the first column of each, in all the threads that share that column.
template <bool kTall, class S>
__device__ __forceinline__ S SharedDot(const Portion& portion, Matrix<S> v, Matrix<S> a,
                                       int length) {
  S sum[1] = {};
  const auto add = [&](int i) { sum[0] = PlusProduct(sum[0], Conj(v(i, 0)), a(i, 0)); };
  if (kTall && length > kLongestPlainVector) {
    SumInRuns(sum, portion.part, length, portion.parts, add);
  } else {
#pragma unroll 4
    for (int i = portion.part; i < length; i += portion.parts) add(i);
  }
  return ReduceLanes(portion.parts, sum[0], Plus{});
}

// a = (I - tau v v^H) a.
template <class S>
__device__ __forceinline__ void TeamReflect(const Portion& portion, Matrix<S> v, S tau, Matrix<S> a,
                                            int rows, int columns) {
  if (Abs1(tau) == 0) rows = 0;
  for (int base = 0; base < columns; base += portion.step) {
    const int j = base + portion.first, length = j < columns ? rows : 0;
    const Matrix<S> column = a.From(0, j);
    const S weight = tau * SharedDot</*kTall=*/true>(portion, v, column, length);
    // Loading a group before storing any of it lets the loads overlap.
    constexpr int kGroup = 4;
    int i = portion.part;
    JK_ROLLED
    for (; i + (kGroup - 1) * portion.parts < length; i += kGroup * portion.parts) {
      S updated[kGroup];
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) {
        updated[g] =
            MinusProduct(column(i + g * portion.parts, 0), v(i + g * portion.parts, 0), weight);
      }
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) column(i + g * portion.parts, 0) = updated[g];
    }
    JK_ROLLED
    for (; i < length; i += portion.parts)
      column(i, 0) = MinusProduct(column(i, 0), v(i, 0), weight);
  }
}

// Overwrites `count` reflectors with the first `columns` columns of their product. It reads only
// the entries below the diagonal of the first `count` columns.
template <class S>
__device__ __forceinline__ void TeamFormProduct(const SlotTeam& team, Matrix<S> a, int rows,
                                                int columns, const S* tau, int count) {
  const Portion portion = PortionOf(team, columns);
  for (int j = portion.first; j < columns; j += portion.step) {
    const int end = j < count ? j + 1 : rows;
    JK_ROLLED
    for (int i = portion.part; i < end; i += portion.parts) a(i, j) = FromParts<S>(i == j);
  }
  for (int k = count - 1; k >= 0; --k) {
    const Matrix<S> v = a.From(k, k);
    team.Sync();
    const S t = tau[k];
    TeamReflect(portion, v, t, v.From(0, 1), rows - k, columns - k - 1);
    team.Sync();
    JK_ROLLED
    for (int i = team.Rank(); i < rows - k; i += team.Size()) {
      v(i, 0) = MinusProduct(FromParts<S>(i == 0), t, v(i, 0));
    }
  }
}

// Gives `a` the first row and column of the identity.
template <class S>
__device__ __forceinline__ void TeamSetBorder(const SlotTeam& team, Matrix<S> a, int n) {
  for (int i = team.Rank(); i < n; i += team.Size()) a(i, 0) = a(0, i) = FromParts<S>(i == 0);
}

// QR, with the diagonal of R kept apart.
template <class S>
__device__ __forceinline__ void TeamFactor(const SlotTeam& team, Matrix<S> a, int m, int n, S* tau,
                                           RealOf<S>* diagonal) {
  const Portion portion = PortionOf(team, n);
  for (int k = 0; k < Min(m, n); ++k) {
    const Matrix<S> v = a.From(k, k);
    TeamMakeReflector(team, v, m - k, tau[k], diagonal[k]);
    team.Sync();
    TeamReflect(portion, v, Conj(tau[k]), v.From(0, 1), m - k, n - k - 1);
    team.Sync();
  }
}

// a = H^H a H, for H = I - tau v v^H. `product` is scratch.
template <class S>
__device__ __forceinline__ void ReflectBothSides(const SlotTeam& team, const Portion& portion,
                                                 Matrix<S> v, S tau, Matrix<S> a, int n,
                                                 S* product) {
  using R = RealOf<S>;
  for (int base = 0; base < n; base += portion.step) {
    const int j = base + portion.first;
    const S dot = SharedDot</*kTall=*/false>(portion, v, a.From(0, j), j < n ? n : 0);
    if (j < n && portion.part == 0) product[j] = tau * Conj(dot);
  }
  team.Sync();
  R overlap = 0;
  JK_ROLLED
  for (int i = team.Warp().Rank(); i < n; i += team.Warp().Size())
    overlap += Re(Conj(product[i]) * v(i, 0) * tau);
  overlap = ReduceLanes(team.Warp().Size(), overlap, Plus{});

  for (int j = portion.first; j < n; j += portion.step) {
    const S v_weight = Conj(product[j] - v(j, 0) * overlap), product_weight = Conj(v(j, 0));
    const auto updated = [&](int i) {
      return MinusProduct(MinusProduct(a(i, j), v(i, 0), v_weight), product[i], product_weight);
    };
    constexpr int kGroup = 4;
    int i = portion.part;
    JK_ROLLED
    for (; i + (kGroup - 1) * portion.parts < n; i += kGroup * portion.parts) {
      S group[kGroup];
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) group[g] = updated(i + g * portion.parts);
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) a(i + g * portion.parts, j) = group[g];
    }
    JK_ROLLED
    for (; i < n; i += portion.parts) a(i, j) = updated(i);
  }
}

// Reduces a Hermitian matrix, both of whose triangles are filled in, to a real band. Reflector k
// starts in row k + 1 of column k.
template <class S>
__device__ __forceinline__ void TeamTridiagonalize(const SlotTeam& team, Matrix<S> a, int n, S* tau,
                                                   Band<RealOf<S>>* band, S* product) {
  const Portion portion = PortionOf(team, n);
  for (int k = 0; k + 1 < n; ++k) {
    const Matrix<S> v = a.From(k + 1, k);
    TeamMakeReflector(team, v, n - k - 1, tau[k], band[k].coupling);
    team.Sync();
    if (k + 2 == n) break;  // A reflector of length 1 is a phase, which cancels.
    ReflectBothSides(team, portion, v, tau[k], v.From(0, 1), n - k - 1, product);
    team.Sync();
  }
  for (int i = team.Rank(); i < n; i += team.Size()) band[i].diagonal = Re(a(i, i));
}

}  // namespace jaxkernels::tuned
