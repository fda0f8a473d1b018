// Jacobi's methods for Hermitian eigenproblems and the SVD, unrolled for the smallest orders.
// The matrix must have been through ScaleToWorkingRange.
#pragma once

#include "algorithms/steps/qr.h"

namespace jaxkernels::inline JK_ISA {

inline constexpr int kMostJacobiSweeps = 30;

// An off-diagonal entry whose square is below this is negligible, whatever the diagonal holds.
template <class V>
JK_INLINE V JacobiFloor() {
  constexpr auto kEpsilon = Limits<LaneScalar<V>>::kEpsilon;
  return Splat<V>(kEpsilon * kEpsilon * kEpsilon * kEpsilon);
}

// The unitary [[c, s], [-conj(s), c]] that takes [[alpha, gamma], [conj(gamma), beta]] to
// diag(alpha - transfer, beta + transfer). It is the identity in lanes that are not `wanted`.
template <class T>
struct JacobiRotation {
  using V = RealOf<T>;
  V c, transfer;
  T s;

  JK_INLINE JacobiRotation(V alpha, V beta, const T& gamma, Mask<V> wanted) {
    const V half_gap = (beta - alpha) * Splat<V>(0.5) + V{}, coupling = AbsSquared(gamma);
    const V leg = Abs(half_gap) + Sqrt(half_gap * half_gap + coupling);
    const V length = Sqrt(leg * leg + coupling), signed_length = TimesSignOf(length, half_gap);
    c = Select(wanted, leg / length, Splat<V>(1));
    s = Select(wanted, FromParts<T>(Re(gamma) / signed_length, Im(gamma) / signed_length), T{});
    transfer = Select(wanted, TimesSignOf(coupling / leg, half_gap), V{});
  }

  // Multiplies the row (x, y) by it.
  JK_INLINE void Apply(T& x, T& y) const {
    T rotated = MinusProduct(x * c, Conj(s), y);
    y = PlusProduct(y * c, s, x);
    x = rotated;
  }
};

// Repeats rotate(p, q) over all p < q, until it reports no lane that needed it, and returns the
// lanes that still did. Consecutive pairs are disjoint where possible, so their latencies overlap.
template <class V, int kOrder, class Rotate>
JK_INLINE Mask<V> JacobiSweeps(Fixed<kOrder> n, Rotate&& rotate) {
  constexpr int kRounds = kOrder <= 2 ? 2 : kOrder <= 4 ? 4 : 8;
  static_assert(kOrder <= kRounds);
  for (int sweep = 0;; ++sweep) {
    Mask<V> rotated = V{} != V{};
    For(1, Fixed<kRounds>{}, [&](int round) JK_LAMBDA {
      For(0, n, [&](int p) JK_LAMBDA {
        if (const int q = p ^ round; p < q && q < n) rotated = rotated | rotate(p, q);
      });
    });
    if (!Any<V>(rotated) || sweep == kMostJacobiSweeps) return rotated;
  }
}

// Sorts the values, and calls swap(p, q, mask) for each exchange.
template <bool kDescending, class V, int kOrder, class Swap>
JK_INLINE void SortUnrolled(V* values, Fixed<kOrder> n, Swap&& swap) {
  For(0, n, [&](int round) JK_LAMBDA {
    For(1, n, [&](int q) JK_LAMBDA {
      if ((q + round) % 2 == 0) return;
      const Mask<V> reversed = kDescending ? values[q - 1] < values[q] : values[q] < values[q - 1];
      SwapWhere(reversed, values[q - 1], values[q]);
      swap(q - 1, q, reversed);
    });
  });
}

// An identity rotation made for a neighbour's sake can change the sign of a zero, and no more.
template <class T, int kOrder>
JK_INLINE void MakeZerosPositive(Matrix<T> a, Fixed<kOrder> n) {
  For(0, n, [&](int i) JK_LAMBDA { For(0, n, [&](int j) JK_LAMBDA { a(i, j) = a(i, j) + T{}; }); });
}

// Ascending eigenvalues from the lower triangle of `a`, which is destroyed, and the eigenvectors
// in the columns of `v`. Returns the lanes that did not converge.
template <class T, int kOrder>
JK_INLINE Mask<RealOf<T>> JacobiEigh(Matrix<T> a, Fixed<kOrder> n, RealOf<T>* values,
                                     bool with_vectors, Matrix<T> v) {
  using V = RealOf<T>;
  constexpr auto kTolerance = Limits<ScalarOf<T>>::kEpsilon / 2;
  SetIdentity(SerialTeam{}, v, n, n);
  For(0, n, [&](int i) JK_LAMBDA { values[i] = Re(a(i, i)); });
  const Mask<V> unconverged = JacobiSweeps<V>(n, [&](int p, int q) JK_LAMBDA -> Mask<V> {
    const V bound = Abs(values[p] * values[q]) * (kTolerance * kTolerance) + JacobiFloor<V>();
    const Mask<V> wanted = AbsSquared(a(q, p)) > bound;
    if (!Any<V>(wanted)) return wanted;
    JacobiRotation<T> rotation(values[p], values[q], Conj(a(q, p)), wanted);
    values[p] -= rotation.transfer;
    values[q] += rotation.transfer;
    a(q, p) = Select(wanted, T{}, a(q, p));
    For(0, n, [&](int i) JK_LAMBDA {
      if (i == p || i == q) return;
      T x = i > p ? a(i, p) : Conj(a(p, i)), y = i > q ? a(i, q) : Conj(a(q, i));
      rotation.Apply(x, y);
      a(Max(i, p), Min(i, p)) = i > p ? x : Conj(x);
      a(Max(i, q), Min(i, q)) = i > q ? y : Conj(y);
    });
    if (with_vectors) For(0, n, [&](int i) JK_LAMBDA { rotation.Apply(v(i, p), v(i, q)); });
    return wanted;
  });
  For(0, n, [&](int i) JK_LAMBDA { values[i] += V{}; });
  SortUnrolled<false>(values, n, [&](int p, int q, Mask<V> mask) JK_LAMBDA {
    if (with_vectors) For(0, n, [&](int i) JK_LAMBDA { SwapWhere(mask, v(i, p), v(i, q)); });
  });
  if (with_vectors) MakeZerosPositive(v, n);
  return unconverged;
}

template <class T, int kOrder>
JK_INLINE RealOf<T> ColumnNorm(Matrix<T> a, Fixed<kOrder> n, int j) {
  using V = RealOf<T>;
  V largest{}, squares{};
  For(0, n, [&](int i) JK_LAMBDA { largest = Max(largest, AbsMax(a(i, j))); });
  const V power = PowerOfTwoBelow(largest), scale = InversePowerOfTwo(power);
  For(0, n, [&](int i) JK_LAMBDA { squares += AbsSquared(a(i, j) * scale); });
  return Sqrt(squares) * power;
}

// A = U diag(values) V^H for a square `a`, which is destroyed. The values descend. Returns the
// lanes that did not converge.
template <class T, int kOrder>
JK_INLINE Mask<RealOf<T>> JacobiSvd(Matrix<T> a, Fixed<kOrder> n, RealOf<T>* values,
                                    bool with_vectors, Matrix<T> u, Matrix<T> v) {
  using V = RealOf<T>;
  constexpr auto kTolerance = Limits<ScalarOf<T>>::kEpsilon * kOrder;
  SetIdentity(SerialTeam{}, v, n, n);
  const Mask<V> unconverged = JacobiSweeps<V>(n, [&](int p, int q) JK_LAMBDA -> Mask<V> {
    V alpha{}, beta{};
    T gamma{};
    For(0, n, [&](int i) JK_LAMBDA {
      alpha += AbsSquared(a(i, p));
      beta += AbsSquared(a(i, q));
      gamma = PlusProduct(gamma, Conj(a(i, p)), a(i, q));
    });
    const V bound = alpha * beta * (kTolerance * kTolerance) + JacobiFloor<V>();
    const Mask<V> wanted = AbsSquared(gamma) > bound;
    if (!Any<V>(wanted)) return wanted;
    JacobiRotation<T> rotation(alpha, beta, gamma, wanted);
    For(0, n, [&](int i) JK_LAMBDA { rotation.Apply(a(i, p), a(i, q)); });
    if (with_vectors) For(0, n, [&](int i) JK_LAMBDA { rotation.Apply(v(i, p), v(i, q)); });
    return wanted;
  });
  For(0, n, [&](int j) JK_LAMBDA { values[j] = ColumnNorm(a, n, j); });
  SortUnrolled<true>(values, n, [&](int p, int q, Mask<V> mask) JK_LAMBDA {
    if (!with_vectors) return;
    For(0, n, [&](int i) JK_LAMBDA {
      SwapWhere(mask, a(i, p), a(i, q));
      SwapWhere(mask, v(i, p), v(i, q));
    });
  });
  if (!with_vectors) {
    SetIdentity(SerialTeam{}, u, n, n);  // Or GCC warns of reads that its callers never make.
    return unconverged;
  }

  // Dividing the columns by their norms would fail where those are zero or negligible.
  MakeZerosPositive(a, n);
  MakeZerosPositive(v, n);
  T tau[kOrder];
  FactorQr(SerialTeam{}, a, n, n, tau);
  FormQ(SerialTeam{}, a, tau, n, n, u, n);
  For(0, n, [&](int j) JK_LAMBDA {
    const V sign = TimesSignOf(Splat<V>(1), Re(a(j, j)));
    For(0, n, [&](int i) JK_LAMBDA { u(i, j) = u(i, j) * sign; });
  });
  return unconverged;
}

}  // namespace jaxkernels::inline JK_ISA
