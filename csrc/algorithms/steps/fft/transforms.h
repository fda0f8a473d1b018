// Complex and real Fourier transforms of any length, with a negative exponent and no scaling. Each
// works in `x`, which has room for FftWorkspace(plan) entries, and leaves entry k of its result at
// x[plan.positions[k]].
//
// Two real sequences are never made into one complex one: a NaN in either would spoil the other.
#pragma once

#include "algorithms/steps/fft/convolution.h"
#include "algorithms/steps/fft/folding.h"

namespace jaxkernels::inline JK_ISA {

template <class Scalar>
JK_INLINE int64_t FftWorkspace(const fft::Plan<Scalar>& plan) {
  return plan.length + 1 + plan.convolution.length;
}

// Finishes the first `count` entries, which have been through `done` stages.
template <class V>
JK_INLINE void FinishTransform(const fft::Plan<LaneScalar<V>>& plan, int done, Complex<V>* x,
                               int64_t count) {
  const auto* const stages = plan.stages.data();
  RunStages<FftOrder::kNaturalToScrambled>(stages + done, stages + plan.stages.size(), x, count);
  const auto& convolution = plan.convolution;
  if (convolution.block == 1) return;
  Complex<V>* const work = x + plan.length + 1;
  for (Complex<V>* block = x; block < x + count; block += convolution.block) {
    if (convolution.chirp.empty()) {
      TransformByRader(convolution, block, work);
    } else {
      TransformByBluestein(convolution, block, plan.stages.empty() ? x : work);
    }
  }
}

template <class V>
JK_INLINE void TransformComplex(const fft::Plan<LaneScalar<V>>& plan, Complex<V>* x) {
  FinishTransform(plan, 0, x, plan.length);
}

// An even number of reals, two in each entry, to their half spectrum.
template <class V>
JK_INLINE void TransformEvenReal(const fft::Plan<LaneScalar<V>>& plan, Complex<V>* x) {
  TransformComplex(plan, x);
  UnfoldSpectrum(SerialTeam{}, plan, x);
}

// A half spectrum to an even number of reals, two in each entry.
template <class V>
JK_INLINE void TransformEvenHermitian(const fft::Plan<LaneScalar<V>>& plan, Complex<V>* x) {
  FoldSpectrum(SerialTeam{}, plan, x);
  TransformComplex(plan, x);
}

// An odd number of reals, with zeros for imaginary parts, to their half spectrum. The first stage
// sorts the frequencies into blocks by their remainders, and the later blocks mirror the earlier.
template <class V>
JK_INLINE void TransformOddReal(const fft::Plan<LaneScalar<V>>& plan, Complex<V>* x) {
  const int64_t length = plan.length;
  if (plan.stages.empty()) {
    TransformComplex(plan, x);
  } else {
    const auto* const first = plan.stages.data();
    const int radix = first->radix;
    const int64_t* const at = plan.positions.data();
    RunStages<FftOrder::kNaturalToScrambled>(first, first + 1, x, length);
    FinishTransform(plan, 1, x, (radix / 2 + 1) * first->stride);
    for (int remainder = radix / 2 + 1; remainder < radix; ++remainder) {
      for (int64_t k = remainder; 2 * k < length; k += radix) x[at[k]] = Conj(x[at[length - k]]);
    }
  }
  x[0].im = V{};
}

// A half spectrum to an odd number of reals, in the real parts.
template <class V>
JK_INLINE void TransformOddHermitian(const fft::Plan<LaneScalar<V>>& plan, Complex<V>* x) {
  const int64_t length = plan.length;
  x[0].im = V{};
  for (int64_t k = 1; 2 * k < length; ++k) x[length - k] = Conj(x[k]);
  TransformComplex(plan, x);
}

}  // namespace jaxkernels::inline JK_ISA
