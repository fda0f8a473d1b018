// Transforms of awkward lengths, by way of cyclic convolutions. Two forward transforms with a
// product between them give a convolution in reverse order, which the last step of each undoes.
#pragma once

#include "algorithms/steps/fft/stages.h"

namespace jaxkernels::inline JK_ISA {

template <class V>
JK_INLINE void ApplyFilter(const fft::Convolution<LaneScalar<V>>& plan, Complex<V>* work) {
  const FftFactor<V>* const filter = plan.filter.data();
  for (int64_t j = 0, length = plan.length; j < length; ++j) work[j] = Times(work[j], filter[j]);
}

// Modulo a prime, the indices other than 0 are the powers of one generator, so their products are
// sums of exponents (Rader, 1968).
template <class V>
JK_OUTLINE void TransformByRader(const fft::Convolution<LaneScalar<V>>& plan, Complex<V>* x,
                                 Complex<V>* work) {
  const int64_t length = plan.length;
  const int64_t* const powers = plan.powers.data();
  for (int64_t j = 0; j < length; ++j) work[j] = x[powers[j]];
  RunStages<FftOrder::kNaturalToScrambled>(plan.stages, work, length);
  Complex<V> first = x[0];
  x[0] = first + work[0];
  ApplyFilter(plan, work);
  work[0] = work[0] + first;
  RunStages<FftOrder::kScrambledToNatural>(plan.stages, work, length);
  for (int64_t j = 0; j < length; ++j) x[powers[j]] = work[j];
}

// Since 2 j k = j^2 + k^2 - (k - j)^2, any transform is a convolution with a chirp, which may be
// padded with zeros (Bluestein, 1970). `work` may be `x`.
template <class V>
JK_OUTLINE void TransformByBluestein(const fft::Convolution<LaneScalar<V>>& plan, Complex<V>* x,
                                     Complex<V>* work) {
  const int64_t block = plan.block, length = plan.length;
  const FftFactor<V>* const chirp = plan.chirp.data();
  for (int64_t j = 0; j < block; ++j) work[j] = Times(x[j], chirp[j]);
  for (int64_t j = block; j < length; ++j) work[j] = {V{}, V{}};
  RunStages<FftOrder::kNaturalToScrambled>(plan.stages, work, length);
  ApplyFilter(plan, work);
  RunStages<FftOrder::kScrambledToNatural>(plan.stages, work, length);
  x[0] = work[0];
  for (int64_t k = 1; k < block; ++k) x[k] = Times(work[length - k], chirp[k]);
}

}  // namespace jaxkernels::inline JK_ISA
