// The lane types of the instruction set that this object is compiled for.
#pragma once

#include <utility>

#include "algorithms/core/complex.h"
#include "host/isa.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace jaxkernels::inline JK_ISA {

inline constexpr Isa kIsa = Isa::JK_ISA_VALUE;

template <class Scalar, int kBytes>
struct VectorOf {
  typedef Scalar Type __attribute__((vector_size(kBytes)));
};
template <class Scalar>
struct VectorOf<Scalar, 0> {
  using Type = Scalar;
};

template <class Element>
struct LanesOf {
  using Type = typename VectorOf<Element, JK_VECTOR_BYTES>::Type;
};
template <class Scalar>
struct LanesOf<Complex<Scalar>> {
  using Type = Complex<typename LanesOf<Scalar>::Type>;
};

// An Element (float, double or Complex of either) for each member of a group.
template <class Element>
using Lanes = typename LanesOf<Element>::Type;

// Each lane comes from number Source{}(lane) among the lanes of a and then b.
template <class V, class Source>
JK_INLINE V Shuffle(V a, V b, Source) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) JK_LAMBDA {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Source{}(kLane)...);
#else
    return __builtin_shuffle(a, b, LaneBits<V>{Source{}(kLane)...});
#endif
  }(std::make_integer_sequence<int, LaneOps<V>::kWidth>());
}

// Combines all the lanes, and gives each the result.
template <int kDistance = 1, class V, class Combine>
JK_INLINE V AcrossLanes(V x, Combine combine) {
  if constexpr (kDistance == LaneOps<V>::kWidth) {
    return x;
  } else {
    const V partners = Shuffle(x, x, [](int lane) { return lane ^ kDistance; });
    return AcrossLanes<2 * kDistance>(combine(x, partners), combine);
  }
}

// Lane i of the result is the sum of the lanes of x[i].
template <class V, int kCount>
JK_INLINE V SumOfEach(const V (&x)[kCount]) {
  if constexpr (kCount == 1) {
    return x[0];
  } else {
    V pairs[kCount / 2];
    JK_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      pairs[i] = Shuffle(x[2 * i], x[2 * i + 1], [](int lane) { return 2 * lane; }) +
                 Shuffle(x[2 * i], x[2 * i + 1], [](int lane) { return 2 * lane + 1; });
    }
    return SumOfEach(pairs);
  }
}

#if JK_VECTOR_BYTES > 0

// Sixteen bytes, the widest unit within which shuffles are cheap on every instruction set.
using Quad = VectorOf<float, 16>::Type;
inline constexpr int kQuads = JK_VECTOR_BYTES / 16;

#if JK_VECTOR_BYTES == 64
// The masked forms, unlike the plain ones, read no undefined vector for GCC to warn about.
JK_INLINE Lanes<float> VectorSqrt(Lanes<float> x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
JK_INLINE Lanes<double> VectorSqrt(Lanes<double> x) { return _mm512_maskz_sqrt_pd(0xff, x); }
JK_INLINE bool AnyBit(Lanes<float> x) { return _mm512_movepi32_mask(__m512i(x)) != 0; }
JK_INLINE Lanes<float> JoinQuads(const Quad* q) {
  const __m512 low = _mm512_insertf32x4(_mm512_maskz_broadcast_f32x4(0xffff, q[0]), q[1], 1);
  return _mm512_insertf32x4(_mm512_insertf32x4(low, q[2], 2), q[3], 3);
}
template <int kIndex>
JK_INLINE Quad QuadOf(Lanes<float> x) {
  if constexpr (kIndex == 0) return Quad{x[0], x[1], x[2], x[3]};
  return _mm512_maskz_extractf32x4_ps(0xff, x, kIndex);
}
#elif JK_VECTOR_BYTES == 32
JK_INLINE Lanes<float> VectorSqrt(Lanes<float> x) { return _mm256_sqrt_ps(x); }
JK_INLINE Lanes<double> VectorSqrt(Lanes<double> x) { return _mm256_sqrt_pd(x); }
JK_INLINE bool AnyBit(Lanes<float> x) { return _mm256_movemask_ps(x) != 0; }
JK_INLINE Lanes<float> JoinQuads(const Quad* q) { return _mm256_set_m128(q[1], q[0]); }
template <int kIndex>
JK_INLINE Quad QuadOf(Lanes<float> x) {
  return kIndex == 0 ? _mm256_castps256_ps128(x) : _mm256_extractf128_ps(x, 1);
}
#else
#if defined(__x86_64__)
JK_INLINE Lanes<float> VectorSqrt(Lanes<float> x) { return _mm_sqrt_ps(x); }
JK_INLINE Lanes<double> VectorSqrt(Lanes<double> x) { return _mm_sqrt_pd(x); }
#else
template <class V>
JK_INLINE V VectorSqrt(V x) {
  for (size_t lane = 0; lane < sizeof(V) / sizeof(x[0]); ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}
#endif
JK_INLINE bool AnyBit(Lanes<float> x) {
  const auto halves = BitCast<VectorOf<uint64_t, 16>::Type>(x);
  return (halves[0] | halves[1]) != 0;
}
JK_INLINE Lanes<float> JoinQuads(const Quad* q) { return q[0]; }
template <int kIndex>
JK_INLINE Quad QuadOf(Lanes<float> x) {
  return x;
}
#endif

template <class S, class Word>
struct VectorOps {
  using Scalar = S;
  using Bits = typename VectorOf<Word, JK_VECTOR_BYTES>::Type;
  static constexpr int kWidth = JK_VECTOR_BYTES / sizeof(S);
  static JK_INLINE Lanes<S> Sqrt(Lanes<S> x) { return VectorSqrt(x); }
  static JK_INLINE bool Any(Mask<Lanes<S>> mask) { return AnyBit(BitCast<Lanes<float>>(mask)); }
};

template <>
struct LaneOps<Lanes<float>> : VectorOps<float, uint32_t> {};
template <>
struct LaneOps<Lanes<double>> : VectorOps<double, uint64_t> {};

// Within each quad, alternates the lanes of a and b from the low or the high half.
template <bool kHigh, class V>
JK_INLINE V Interleave(V a, V b) {
  constexpr int kWidth = LaneOps<V>::kWidth, kPerQuad = kWidth / kQuads;
  return Shuffle(a, b, [](int lane) {
    return lane / kPerQuad * kPerQuad + kHigh * kPerQuad / 2 + lane % kPerQuad / 2 +
           lane % 2 * kWidth;
  });
}

// The even or the odd quads of a, then of b.
template <bool kOdd, class V>
JK_INLINE V EveryOtherQuad(V a, V b) {
  constexpr int kPerQuad = LaneOps<V>::kWidth / kQuads;
  return Shuffle(
      a, b, [](int lane) { return (lane / kPerQuad * 2 + kOdd) * kPerQuad + lane % kPerQuad; });
}

#endif  // JK_VECTOR_BYTES > 0

}  // namespace jaxkernels::inline JK_ISA
