// A shift for a real QR iteration that has stalled between two nearly equal conjugate pairs. The
// trailing 2 by 2 puts its shift midway between them, and from an exceptional shift, which is far
// off, they look alike. An eigenvalue of the trailing 4 by 4 takes sides.
#pragma once

#include "algorithms/steps/schur_block.h"

namespace jaxkernels::inline JK_ISA {

// A Hessenberg matrix of order 4: [upper, beside; (link in its top right corner), lower].
template <class V>
struct TrailingBlocks {
  DiagonalBlock<V> upper, beside, lower;
  V link;
};

// Those that end in row `last`.
template <class V>
JK_INLINE TrailingBlocks<V> TrailingBlocksAt(Matrix<V> h, int last) {
  const auto block = [&](int i, int j) {
    return DiagonalBlock<V>{h(i, j), h(i, j + 1), h(i + 1, j), h(i + 1, j + 1)};
  };
  return {block(last - 3, last - 3), block(last - 3, last - 1), block(last - 1, last - 1),
          h(last - 1, last - 2)};
}

// Moves the usual shift towards a root of the characteristic polynomial p q - r, where p and q are
// those of the diagonal blocks. Each step solves a quadratic model, which parts a double root where
// Newton's method would not. `sweeps` have passed without progress.
template <class V>
JK_INLINE ShiftPair<V> RefinedShift(const TrailingBlocks<V>& h, V sweeps) {
  using C = Complex<V>;
  constexpr int kSteps = 4;
  const ShiftPair<V> usual = ShiftOfBlock(h.lower);
  const V upper_product = h.upper.b * h.upper.c, lower_product = h.lower.b * h.lower.c;
  const V link_product = h.link * h.beside.c;
  const V reach = Max(Max(Abs(h.upper.a - usual.re), Abs(h.upper.d - usual.re)),
                      Max(Abs(h.lower.a - usual.re), Abs(h.lower.d - usual.re)));
  const V unit = PowerOfTwoBelow(
      Max(reach, Sqrt(Max(Max(Abs(upper_product), Abs(lower_product)), Abs(link_product)))));
  const V scale = InversePowerOfTwo(unit);
  const V link = h.link * scale, above = h.upper.c * scale, below = h.lower.c * scale;
  // r = r2 (x - upper.a) (x - lower.d) + by_first (x - upper.a) + by_last (x - lower.d) + r0.
  const V r2 = link_product * scale * scale, by_first = link * (h.beside.d * scale) * below;
  const V by_last = link * (h.beside.a * scale) * above;
  const V r0 = link * (h.beside.b * scale) * above * below;

  C x{V{}, Sqrt(usual.im_squared) * scale};  // From usual.re, in units.
  JK_ROLLED
  for (int step = 0; step < kSteps; ++step) {
    const auto from = [&](V entry) JK_LAMBDA { return C{x.re + (usual.re - entry) * scale, x.im}; };
    C first = from(h.upper.a), second = from(h.upper.d);
    C third = from(h.lower.a), last = from(h.lower.d);
    C p = first * second - C{upper_product * scale * scale, V{}}, p_slope = first + second;
    C q = third * last - C{lower_product * scale * scale, V{}}, q_slope = third + last;
    C value = p * q - (first * last * r2 + first * by_first + last * by_last + C{r0, V{}});
    C slope = p * q_slope + q * p_slope - ((first + last) * r2 + C{by_first + by_last, V{}});
    C curve = p + q + p_slope * q_slope - C{r2, V{}};
    // This block's eigenvalues are the model's roots times `curve`.
    C move = Divisor<C>(curve).Divide(ShiftOfBlock(DiagonalBlock<C>{-slope, -value, curve, C{}}));
    x = Select(Abs1(move) <= Splat<V>(4), x + move, x);
  }
  // In a ring of weakly coupled blocks that root is the centre of a circle of values, whose radius
  // is about the link. So every eighth shift is moved out to it.
  const V eighths = sweeps * Splat<V>(0.125),
          rounder = Splat<V>(1 / Limits<LaneScalar<V>>::kEpsilon);
  const V radius = Select((eighths + rounder) - rounder == eighths, Abs(link), V{});
  x = x + C{Splat<V>(0.9), eighths * Splat<V>(0.1)} * Min(radius, Splat<V>(1));
  return {usual.re + x.re * unit, AbsSquared(x.im * unit)};
}

}  // namespace jaxkernels::inline JK_ISA
