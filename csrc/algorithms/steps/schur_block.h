// The 2 by 2 problems inside the nonsymmetric QR iteration: shifts, deflation and standard form.
// Entries must be in the range that ScaleToWorkingRange leaves. No result depends on the sign of a
// zero, which is the one thing that a sweep can change in an idle lane.
#pragma once

#include "algorithms/core/matrix.h"
#include "algorithms/steps/rotation.h"

namespace jaxkernels::inline JK_ISA {

// In the working range, entries below this count as zero. Its square over epsilon is normal.
template <class V>
JK_INLINE V NegligibleEntry() {
  return Splat<V>(sizeof(LaneScalar<V>) == 4 ? 0x1p-50 : 0x1p-480);
}

template <class T>
JK_INLINE T NegatedWhere(Mask<RealOf<T>> mask, T x) {
  return Select(mask, -x, x);
}

// [a b; c d].
template <class T>
struct DiagonalBlock {
  T a, b, c, d;
};

template <class M, class T>
JK_INLINE DiagonalBlock<T> Select(M mask, DiagonalBlock<T> yes, DiagonalBlock<T> no) {
  return {Select(mask, yes.a, no.a), Select(mask, yes.b, no.b), Select(mask, yes.c, no.c),
          Select(mask, yes.d, no.d)};
}

template <class T>
JK_INLINE DiagonalBlock<T> DiagonalBlockAt(Matrix<T> h, int k) {
  return {h(k, k), h(k, k + 1), h(k + 1, k), h(k + 1, k + 1)};
}

// Whether c may be set to zero: it is small beside the diagonal, and dropping it moves the
// eigenvalue near d by a rounding error at most (the criterion of Ahues and Tisseur).
template <class T>
JK_INLINE Mask<RealOf<T>> BlockDeflates(DiagonalBlock<T> block) {
  using V = RealOf<T>;
  const V epsilon = Splat<V>(Limits<ScalarOf<T>>::kEpsilon), c = Abs1(block.c), d = Abs1(block.d);
  const Mask<V> small = c <= epsilon * (Abs1(block.a) + d);
  const Mask<V> harmless = c * Abs1(block.b) <= epsilon * d * Abs1(block.a - block.d);
  return (small & harmless) | (c <= NegligibleEntry<V>());
}

// After so many `sweeps` without progress, a subdiagonal entry this far below the largest entries
// may be dropped. No shift can be placed finely enough to part values that are only a few eps
// apart.
template <class V>
JK_INLINE V StalledTolerance(V sweeps) {
  return Min(sweeps * Splat<V>(0.1), Splat<V>(8)) * Splat<V>(Limits<LaneScalar<V>>::kEpsilon);
}

// The shifts re + i sqrt(im_squared) and its conjugate.
template <class V>
struct ShiftPair {
  V re, im_squared;
};

// The eigenvalues of a real block if they are complex, or else the one nearer to d, twice.
template <class V>
JK_INLINE ShiftPair<V> ShiftOfBlock(DiagonalBlock<V> block) {
  const V half_gap = (block.a - block.d) * Splat<V>(0.5), product = block.b * block.c;
  const V discriminant = half_gap * half_gap + product;
  const V far = half_gap + NegatedWhere(half_gap < V{}, Sqrt(Abs(discriminant)));
  const Mask<V> complex = discriminant < V{};
  const V offset = Select(complex, half_gap, Select(far == V{}, V{}, -product / far));
  return {block.d + offset, Select(complex, -discriminant, V{})};
}

// The eigenvalue of a complex block that is nearer to d.
template <class V>
JK_INLINE Complex<V> ShiftOfBlock(DiagonalBlock<Complex<V>> block) {
  Complex<V> half_gap = (block.a - block.d) * Splat<V>(0.5);
  const V power = PowerOfTwoBelow(Max(AbsMax(half_gap), Sqrt(AbsMax(block.b) * AbsMax(block.c))));
  const V scale = InversePowerOfTwo(power);
  half_gap = half_gap * scale;
  Complex<V> product = block.b * block.c * scale * scale;
  Complex<V> square = PlusProduct(product, half_gap, half_gap);
  const V larger = Sqrt((Sqrt(AbsSquared(square)) + Abs(square.re)) * Splat<V>(0.5));
  const V smaller = Select(larger == V{}, V{}, square.im / (larger + larger));
  Complex<V> root =
      Select(square.re < V{}, Complex<V>{smaller, larger}, Complex<V>{larger, smaller});
  Complex<V> far = half_gap + NegatedWhere(Re(root * Conj(half_gap)) < V{}, root);
  const V squared = AbsSquared(far);
  return block.d - product * Conj(far) * Select(squared < Splat<V>(0.25), V{}, power / squared);
}

// Makes a real block upper triangular or, if its eigenvalues are complex, gives it equal diagonal
// entries and b c < 0. Returns the rotation that does so when applied to both rows and columns.
template <class V>
JK_INLINE Rotation<V> StandardizeBlock(DiagonalBlock<V>& block) {
  const V half = Splat<V>(0.5), half_gap = (block.a - block.d) * half;
  const V power = PowerOfTwoBelow(Max(Abs(half_gap), Max(Abs(block.b), Abs(block.c))));
  const V scale = InversePowerOfTwo(power);
  const V p = half_gap * scale, b = block.b * scale, c = block.c * scale;
  const V discriminant = p * p + b * c;
  const Mask<V> complex = discriminant < V{};

  // Real eigenvalues: (far, c) is the eigenvector of d + far.
  const V far = p + NegatedWhere(p < V{}, Sqrt(Abs(discriminant)));
  const V near = Select(far == V{}, V{}, -(b * c) / far);

  // Complex ones: a rotation keeps the skew part and turns the symmetric part, here until its
  // diagonal vanishes. Of the new b and c, the one that would cancel comes from their product.
  const V symmetric = (b + c) * half, skew = (b - c) * half, radius = Hypot(symmetric, p);
  const Mask<V> negative = symmetric < V{};
  const V larger = NegatedWhere(negative, radius + Abs(skew));
  const V least = Splat<V>(Limits<LaneScalar<V>>::kMin);
  const V smaller = NegatedWhere(!negative, Max(Abs(discriminant / larger) * power, least));
  const Mask<V> b_is_larger = negative == (skew < V{});

  const Mask<V> keep = (block.c == V{}) | (complex & (half_gap == V{}));
  V length;
  const Rotation<V> rotation =
      MakeRotation(Select(keep, V{}, Select(complex, radius + Abs(symmetric), far)),
                   Select(keep, V{}, Select(complex, NegatedWhere(!negative, p), c)), length);
  const V new_b = Select(complex, Select(b_is_larger, larger * power, smaller), block.b - block.c);
  const V new_c = Select(complex, Select(b_is_larger, smaller, larger * power), V{});
  const V mean = block.d + half_gap;
  block = {Select(keep, block.a, Select(complex, mean, block.d + far * power)),
           Select(keep, block.b, new_b), Select(keep, block.c, new_c),
           Select(keep, block.d, Select(complex, mean, block.d + near * power))};
  return rotation;
}

// The b of a standard block that has been scaled back, kept from underflowing unless c did.
template <class V>
JK_INLINE V KeptOppositeTo(V b, V c) {
  const V least = Splat<V>(Limits<LaneScalar<V>>::kMin);
  return Select((b == V{}) & (c != V{}), NegatedWhere(c > V{}, least), b);
}

}  // namespace jaxkernels::inline JK_ISA
