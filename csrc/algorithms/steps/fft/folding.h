// An even number of reals is transformed as half as many complex numbers, whose parts are its even
// and odd entries. These convert between the two spectra. A plan is as in plan.h.
#pragma once

#include "algorithms/core/team.h"
#include "algorithms/steps/fft/butterflies.h"

namespace jaxkernels::inline JK_ISA {

// As ForEach, in the type of `end`: on Host, indices into a long transform outgrow an int.
template <class Team, class Size, class Body>
JK_INLINE void ForEachPoint(const Team& team, int begin, Size end, Body&& body) {
  JK_ROLLED
  for (Size i = begin + team.Rank(); i < end; i += team.Size()) body(i);
  team.Sync();
}

// For frequencies k and length - k.
template <class V>
JK_INLINE void FoldPair(Complex<V>& low, Complex<V>& high, LaneScalar<V> weight,
                        FftFactor<V> fold) {
  Complex<V> mirrored = Conj(high);
  Complex<V> even = (low + mirrored) * weight, odd = Times(low - mirrored, fold);
  low = even + odd;
  high = {even.re - odd.re, odd.im - even.im};
}

// After the complex transform, to the half spectrum of the reals.
template <class V>
JK_INLINE void UnfoldSpectrum(const auto& team, const auto& plan, Complex<V>* x) {
  const auto length = plan.length;
  const auto* const at = &plan.positions[0];
  const FftFactor<V>* const folds = &plan.folds[0];
  if (team.Rank() == 0) {
    x[length] = {x[0].re - x[0].im, V{}};
    x[0] = {x[0].re + x[0].im, V{}};
  }
  constexpr LaneScalar<V> kHalf = 0.5;
  ForEachPoint(team, 1, length / 2 + 1, [&](auto k) JK_LAMBDA {
    FoldPair(x[at[k]], x[at[length - k]], kHalf, {-kHalf * folds[k].re, -kHalf * folds[k].im});
  });
}

// From a half spectrum, before the complex transform.
template <class V>
JK_INLINE void FoldSpectrum(const auto& team, const auto& plan, Complex<V>* x) {
  const auto length = plan.length;
  const FftFactor<V>* const folds = &plan.folds[0];
  if (team.Rank() == 0) x[0] = {x[0].re + x[length].re, x[0].re - x[length].re};
  ForEachPoint(team, 1, length / 2 + 1,
               [&](auto k) JK_LAMBDA { FoldPair(x[k], x[length - k], 1, folds[k]); });
}

}  // namespace jaxkernels::inline JK_ISA
