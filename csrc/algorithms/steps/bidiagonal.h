// The SVD by reduction to a real upper bidiagonal matrix and Golub and Kahan's QR iteration.
// The matrix must have been through ScaleToWorkingRange.
#pragma once

#include "algorithms/steps/deflation.h"
#include "algorithms/steps/qr.h"

namespace jaxkernels::inline JK_ISA {

// A = Q B P^T. Q is the product of n reflectors, and P of n - 1 that act on the rows after the
// first.
template <class T>
struct BidiagonalBases {
  Reflectors<T> q, p;
};

// For m >= n. B has diagonal d and off-diagonal e, and `tau` holds 2 n entries.
template <class Team, class T>
JK_INLINE BidiagonalBases<T> Bidiagonalize(const Team& team, Matrix<T> a, int m, int n,
                                           RealOf<T>* d, RealOf<T>* e, T* tau) {
  const Reflectors<T> q{a, tau, m}, p{a.Transposed().From(1, 0), tau + n, n - 1};
  for (int j = 0;; ++j) {
    EliminateColumn(team, q, j, d + j);
    if (j == n - 1) return {q, p};
    Reflect(team, q, j, j + 1, true, q.v.From(0, j + 1), n - j - 1);
    EliminateColumn(team, p, j, e + j);
    Reflect(team, p, j, j + 1, true, p.v.From(0, j + 1), m - j - 1);
  }
}

// The direction of the first column of B^T B - shift, for Wilkinson's shift of B B^T. The shift is
// kept as an offset from the last d squared, since in a tight cluster it would round to that.
template <class V>
JK_INLINE void ShiftedFirstColumn(const ActiveBlock<V>& block, V& f, V& g) {
  const V last = block.bottom_d1, coupling = block.bottom_e * last;
  const auto square_above_last = [&](V d) JK_LAMBDA { return (d - last) * (d + last); };
  const V half_gap =
      (square_above_last(block.bottom_d0) + AbsSquared(block.bottom_e)) * Splat<V>(0.5);
  const V root = TimesSignOf(Hypot(half_gap, coupling), half_gap);
  f = square_above_last(block.top_d) + coupling * (coupling / (half_gap + root));
  g = block.top_d * block.top_e;
  const V scale = UnitScale(Max(Abs(f), Abs(g)));
  f *= scale;
  g *= scale;
}

// MakeRotation without its scaling. Where the squares could underflow, g is negligible.
template <class V>
JK_INLINE Rotation<V> ChaseRotation(V f, V g, Mask<V> active, V& length) {
  using L = Limits<LaneScalar<V>>;
  const V squares = f * f + g * g, norm = Sqrt(squares);
  const Mask<V> rotate = active & (squares > Splat<V>(L::kMin / L::kEpsilon));
  length = Select(rotate, norm, f);
  return {Select(rotate, f / norm, Splat<V>(1)), Select(rotate, g / norm, V{})};
}

// Just above a power of two, square roots round down more often than up. With singular values
// clustered there, the rotations would lengthen the vectors steadily.
template <class V>
JK_INLINE Rotation<V> Renormalized(Rotation<V> r) {
  const V excess = ((r.c * r.c - Splat<V>(1)) + r.s * r.s) * Splat<V>(0.5);
  return {r.c - r.c * excess, r.s - r.s * excess};
}

// One implicitly shifted QR step, in the lanes that are `chosen`.
template <class V>
JK_INLINE void ShiftedSweep(V* d, V* e, const ActiveBlock<V>& block, Mask<V> chosen,
                            Rotation<V>* lefts, Rotation<V>* rights) {
  const V one = Splat<V>(1);
  V top_f, top_g;
  ShiftedFirstColumn(block, top_f, top_g);
  V f = top_f, g = top_g, index = Splat<V>(block.first), carried_cosine = one;
  for (int i = block.first; i < block.last; ++i, index += one) {
    const Mask<V> active = chosen & (index >= block.low) & (index < block.high);
    V length, diagonal = d[i], coupling = e[i] * carried_cosine;
    Rotation<V> right = ChaseRotation(f, g, active, length);
    if (i > 0) e[i - 1] = Select(active & (index > block.low), length, e[i - 1]);
    right.Apply(diagonal, coupling);
    V next_d = right.c * d[i + 1];
    Rotation<V> left = ChaseRotation(diagonal, right.s * d[i + 1], active, length);
    left.Apply(coupling, next_d);
    d[i] = Select(active, length, d[i]);
    d[i + 1] = Select(active, next_d, d[i + 1]);
    e[i] = Select(active, coupling, e[i]);
    f = Select(active, coupling, top_f);
    g = Select(active, left.s * e[i + 1], top_g);
    carried_cosine = left.c;
    lefts[i] = Renormalized(left);
    rights[i] = Renormalized(right);
  }
}

// Demmel and Kahan's step without a shift. It subtracts nothing, so a tiny d, through which a
// shift would not pass, comes out at the bottom of the block.
template <class V>
JK_INLINE void ZeroShiftSweep(V* d, V* e, const ActiveBlock<V>& block, Mask<V> chosen,
                              Rotation<V>* lefts, Rotation<V>* rights) {
  const V one = Splat<V>(1);
  const auto significant = [&](V x) JK_LAMBDA { return Select(Abs(x) <= block.floor, V{}, x); };
  Rotation<V> left{one, V{}}, right = left;
  V index = Splat<V>(block.first);
  for (int i = block.first; i < block.last; ++i, index += one) {
    const Mask<V> active = chosen & (index >= block.low) & (index < block.high);
    const auto rotation = [&](V f, V g, V& length) JK_LAMBDA {
      return MakeRotation(Select(active, f, V{}), Select(active, g, V{}), length);
    };
    const V next_d = significant(d[i + 1]);
    V length, diagonal;
    right = rotation(significant(d[i]) * right.c, e[i], length);
    if (i > 0) e[i - 1] = Select(active & (index > block.low), left.s * length, e[i - 1]);
    left = rotation(left.c * length, next_d * right.s, diagonal);
    d[i] = Select(active, diagonal, d[i]);
    const Mask<V> ends = active & (index + one == block.high);
    e[i] = Select(ends, next_d * right.c * left.s, e[i]);
    d[i + 1] = Select(ends, next_d * right.c * left.c, d[i + 1]);
    lefts[i] = left;
    rights[i] = right;
  }
}

// B = U diag(d) V^T, with d unordered and of either sign. `e` has room for n entries. Returns the
// lanes that did not converge.
template <class Team, class V>
JK_OUTLINE Mask<V> DiagonalizeBidiagonal(const Team& team, V* d, V* e, int n, RotationLog<V>& u,
                                         RotationLog<V>& v) {
  if (team.Rank() == 0) e[n - 1] = V{};
  const auto sweep = [&](const ActiveBlock<V>& block) JK_LAMBDA {
    const int first = block.first, last = block.last;
    if (Any<V>(block.has_tiny_d)) {
      ZeroShiftSweep(d, e, block, block.has_tiny_d, u.NewSweep(first, last),
                     v.NewSweep(first, last));
    }
    if (const Mask<V> others = (block.high > V{}) & !block.has_tiny_d; Any<V>(others)) {
      ShiftedSweep(d, e, block, others, u.NewSweep(first, last), v.NewSweep(first, last));
    }
  };
  return IterateToDiagonal(team, d, e, n, sweep, u, v);
}

}  // namespace jaxkernels::inline JK_ISA
