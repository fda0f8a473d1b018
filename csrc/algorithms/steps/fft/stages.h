// The mixed-radix Cooley-Tukey transform, in place. It never sorts: whoever reads the result looks
// each frequency up in the plan's `positions`.
#pragma once

#include "algorithms/steps/fft/butterflies.h"

namespace jaxkernels::inline JK_ISA {

// The second is the transpose of the first: the same stages backwards, twiddles before butterflies.
// A Fourier matrix is symmetric, so both compute the same transform.
enum class FftOrder { kNaturalToScrambled, kScrambledToNatural };

// Blocks up to this size go through all their stages while they are in the first-level cache.
inline constexpr size_t kFftCachedBytes = 16 << 10;

template <FftOrder kOrder, class V, class Radix>
JK_OUTLINE void RunButterflies(Radix radix, const fft::Stage<LaneScalar<V>>& stage,
                               Complex<V>* data, int64_t count) {
  using T = Complex<V>;
  constexpr bool kTwiddleFirst = kOrder == FftOrder::kScrambledToNatural;
  const int64_t stride = stage.stride;
  const FftFactor<V>* const roots = stage.roots.data();
  const FftFactor<V>* const twiddles = stage.twiddles.data();
  for (T* block = data; block < data + count; block += radix * stride) {
    Butterfly<V>(
        radix, roots, [&](int r) JK_LAMBDA { return block[r * stride]; },
        [&](int k, T value) JK_LAMBDA { block[k * stride] = value; });
    const FftFactor<V>* w = twiddles;
    for (T* x = block + 1; x < block + stride; ++x, w += radix - 1) {
      Butterfly<V>(
          radix, roots,
          [&](int r) JK_LAMBDA {
            T value = x[r * stride];
            if (kTwiddleFirst && r > 0) value = Times(value, w[r - 1]);
            return value;
          },
          [&](int k, T value) JK_LAMBDA {
            if (!kTwiddleFirst && k > 0) value = Times(value, w[k - 1]);
            x[k * stride] = value;
          });
    }
  }
}

template <FftOrder kOrder, class V>
JK_INLINE void RunStage(const fft::Stage<LaneScalar<V>>& stage, Complex<V>* data, int64_t count) {
  switch (stage.radix) {
    case 2:
      return RunButterflies<kOrder>(Fixed<2>{}, stage, data, count);
    case 3:
      return RunButterflies<kOrder>(Fixed<3>{}, stage, data, count);
    case 4:
      return RunButterflies<kOrder>(Fixed<4>{}, stage, data, count);
    case 5:
      return RunButterflies<kOrder>(Fixed<5>{}, stage, data, count);
    case 7:
      return RunButterflies<kOrder>(Fixed<7>{}, stage, data, count);
    case 8:
      return RunButterflies<kOrder>(Fixed<8>{}, stage, data, count);
    default:
      return RunButterflies<kOrder>(stage.radix, stage, data, count);
  }
}

// Takes `count` entries, in whole blocks of the first stage, through the stages up to `end`.
template <FftOrder kOrder, class V, class Stage>
JK_OUTLINE void RunStages(const Stage* first, const Stage* end, Complex<V>* data, int64_t count) {
  constexpr bool kBackwards = kOrder == FftOrder::kScrambledToNatural;
  const auto fits = [](int64_t entries) { return entries * sizeof(*data) <= kFftCachedBytes; };
  if (first == end || fits(count)) {
    for (int i = 0; i < end - first; ++i) {
      RunStage<kOrder>(kBackwards ? end[-1 - i] : first[i], data, count);
    }
    return;
  }
  if (!kBackwards) RunStage<kOrder>(*first, data, count);
  for (int64_t start = 0; start < count; start += first->stride) {
    RunStages<kOrder>(first + 1, end, data + start, first->stride);
  }
  if (kBackwards) RunStage<kOrder>(*first, data, count);
}

template <FftOrder kOrder, class V>
JK_INLINE void RunStages(const std::vector<fft::Stage<LaneScalar<V>>>& stages, Complex<V>* data,
                         int64_t count) {
  RunStages<kOrder>(stages.data(), stages.data() + stages.size(), data, count);
}

}  // namespace jaxkernels::inline JK_ISA
