// The eigenvalues of a 2 by 2 block of a matrix in the working range.
#pragma once

#include "algorithms/reflector.h"

namespace jaxkernels::schur {

// The block [[a, b], [c, d]].
template <class S>
struct Block {
  S a, b, c, d;
};

// Triangular, or with a = d and b c < 0. `rotation`, applied to rows and columns, makes it so.
template <class R>
struct StandardBlock {
  Block<R> block;
  Rotation<R> rotation;
};

// Of the upper eigenvalue of a block in standard form.
template <class R>
__device__ __forceinline__ R ImaginaryPart(R b, R c) {
  return Sqrt(Abs(b)) * Sqrt(Abs(c));
}

// If the eigenvalues are real, the one nearer to d stays at the bottom.
template <class R>
__device__ __forceinline__ StandardBlock<R> Standardize(const Block<R>& block) {
  const auto [a, b, c, d] = block;
  const R half_gap = (a - d) / 2;
  const R larger = Abs(b) > Abs(c) ? b : c, smaller = Abs(b) > Abs(c) ? c : b;
  const R unit = PowerOfTwoBelow(Max(Abs(half_gap), Abs(larger))), scale = InversePowerOfTwo(unit);
  const R discriminant = half_gap * scale * half_gap + larger * scale * smaller;  // Over `unit`.
  R length;
  if (discriminant > -8 * Limits<R>::kMin) {
    const R root = Sqrt(Max(discriminant, R(0))) * Sqrt(unit);
    const R offset = half_gap + TimesSignOf(root, half_gap);
    const R lower = offset == 0 ? d : d - smaller / offset * larger;
    return {{d + offset, b - c, 0, lower}, MakeRotation(offset, c, length)};
  }
  // A rotation keeps the skew part, and turns (half_gap, symmetric) by twice its angle.
  const R symmetric = (b + c) / 2, skew = (b - c) / 2, mean = d + half_gap;
  const Rotation<R> twice = MakeRotation(Abs(symmetric), TimesSignOf(-half_gap, symmetric), length);
  const R cosine = Sqrt((1 + twice.c) / 2);
  // One entry would cancel, so it comes from their product, which is the discriminant.
  const R sum = TimesSignOf(length + Abs(skew), symmetric), rest = discriminant * (unit / sum);
  const bool above = (sum > 0) == (skew > 0);
  return {{mean, above ? sum : rest, above ? rest : sum, mean}, {cosine, twice.s / (2 * cosine)}};
}

// The eigenvalue nearer to d, or one of a conjugate pair.
template <class R>
__device__ __forceinline__ Complex<R> TrailingEigenvalue(const Block<R>& block) {
  const Block<R> standard = Standardize(block).block;
  return {standard.d, ImaginaryPart(standard.b, standard.c)};
}

template <class R>
__device__ __forceinline__ Complex<R> TrailingEigenvalue(const Block<Complex<R>>& block) {
  using C = Complex<R>;
  const C gap = block.a - block.d;
  const R unit = PowerOfTwoBelow(Max(AbsMax(gap), Max(AbsMax(block.b), AbsMax(block.c))));
  const R scale = InversePowerOfTwo(unit);
  const C half_gap = gap * (scale / 2), product = (block.b * scale) * (block.c * scale);
  const C square = PlusProduct(product, half_gap, half_gap);
  const R major = Sqrt((Hypot(square.re, square.im) + Abs(square.re)) / 2);
  const R minor = major == 0 ? 0 : square.im / (2 * major);
  const C root = square.re >= 0 ? C{major, minor} : C{minor, major};
  const C offset = Re(Conj(half_gap) * root) >= 0 ? half_gap + root : half_gap - root;
  if (AbsMax(offset) < Limits<R>::kMin) return block.d;
  return block.d - Divisor<C>(offset).Divide(product) * unit;
}

}  // namespace jaxkernels::schur
