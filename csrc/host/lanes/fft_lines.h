// Moving the lines of a Fourier transform into lanes and out. On the way, these conjugate for an
// inverse transform, scale, and put the frequencies in order.
#pragma once

#include "host/lanes/pack.h"

namespace jaxkernels::inline JK_ISA {

// What the real and the imaginary parts are multiplied by.
template <class V>
struct PartScales {
  V of[2];

  // Adding zero undoes the sign that conjugation gives to a zero.
  JK_INLINE V Apply(V x, int part) const { return x * of[part] + V{}; }
};

// Rows hold complex numbers if kParts is 2, and reals if it is 1. `upcoming` is the memory that the
// next move will need.
template <int kParts, class V, class Scalar>
JK_OUTLINE void LoadRows(Complex<V>* x, const Members<const Scalar>& given, int64_t count,
                         Scalar imaginary_sign, uintptr_t upcoming) {
  const Members<const Scalar> rows = given;  // A copy that stores cannot alias.
  packing::ForEachPiece<V, kParts>(count * kParts, [&](int64_t first, auto size) JK_LAMBDA {
    constexpr Fixed<size.value / kParts> step;
    const int64_t i = first / kParts;
    V parts[size.value];
    packing::FetchOnward<sizeof(parts)>(upcoming);
    packing::MovePiece(parts, rows, first, size);
    For(0, step, [&](int j) JK_LAMBDA {
      x[i + j].re = parts[j * kParts];
      x[i + j].im = kParts == 2 ? parts[j * kParts + kParts - 1] * imaginary_sign : V{};
    });
  });
}

template <int kParts, class V, class Scalar>
JK_OUTLINE void StoreRows(const Members<Scalar>& given, const Complex<V>* x,
                          const int64_t* positions, int64_t count,
                          const PartScales<V>& given_scales, uintptr_t upcoming) {
  const Members<Scalar> rows = given;
  PartScales<V> scales = given_scales;
  packing::ForEachPiece<V, kParts>(count * kParts, [&](int64_t first, auto size) JK_LAMBDA {
    constexpr Fixed<size.value / kParts> step;
    const int64_t i = first / kParts;
    V parts[size.value];
    packing::FetchOnward<sizeof(parts)>(upcoming);
    For(0, step, [&](int j) JK_LAMBDA {
      const Complex<V>& entry = x[positions[i + j]];
      parts[j * kParts] = scales.Apply(entry.re, 0);
      if constexpr (kParts == 2) parts[2 * j + 1] = scales.Apply(entry.im, 1);
    });
    packing::MovePiece(parts, rows, first, size);
  });
}

// Moves one complex number of each lane's column to or from two vectors, as they would lie in
// memory if the columns were adjacent. A const S reads the columns.
template <bool kAdjacent, class V, class S>
JK_INLINE void MoveInterleaved(V (&halves)[2], const Members<S>& columns, ptrdiff_t offset) {
  constexpr bool kReads = std::is_const_v<S>;
  constexpr int kWidth = kWidthOf<V>;
  For(0, Fixed<2>{}, [&](int half) JK_LAMBDA {
    if constexpr (kAdjacent || kWidth == 1) {
      S* const at = columns.at[0] + offset + half * kWidth;
      if constexpr (kReads) {
        memcpy(&halves[half], at, sizeof(V));
      } else {
        memcpy(at, &halves[half], sizeof(V));
      }
    } else {
      // In words of eight bytes, of which a complex number has one or two.
      constexpr int kWords = sizeof(S) / 4, kCount = sizeof(V) / 8;
      using Words = typename VectorOf<double, sizeof(V)>::Type;
      const auto at = [&](int word) JK_LAMBDA {
        return columns.at[(half * kCount + word) / kWords] + offset + word % kWords;
      };
      [&]<int... kWord>(std::integer_sequence<int, kWord...>) JK_LAMBDA {
        if constexpr (kReads) {
          double words[kCount];
          (memcpy(&words[kWord], at(kWord), 8), ...);
          halves[half] = BitCast<V>(Words{words[kWord]...});
        } else {
          const double words[] = {BitCast<Words>(halves[half])[kWord]...};
          (memcpy(at(kWord), &words[kWord], 8), ...);
        }
      }(std::make_integer_sequence<int, kCount>());
    }
  });
}

// Turns parts that lie side by side into a vector of each, or back. Shuffles stay within quads, so
// the lanes are in an order of their own, which the way back undoes.
template <bool kSeparate, class V>
JK_INLINE void Regroup([[maybe_unused]] V (&halves)[2]) {
#if JK_VECTOR_BYTES > 0
  // Interleaving the eight floats of two quads three times restores them.
  For(0, Fixed<(kSeparate && sizeof(LaneScalar<V>) == 4 ? 2 : 1)>{}, [&](int) JK_LAMBDA {
    const V low = Interleave<false>(halves[0], halves[1]);
    halves[1] = Interleave<true>(halves[0], halves[1]);
    halves[0] = low;
  });
#endif
}

// `stride` counts scalars.
template <bool kAdjacent, class V, class Scalar>
JK_OUTLINE void LoadColumns(Complex<V>* x, const Members<const Scalar>& given, ptrdiff_t stride,
                            int64_t count, Scalar imaginary_sign) {
  const Members<const Scalar> columns = given;
  for (int64_t i = 0; i < count; ++i) {
    V halves[2];
    MoveInterleaved<kAdjacent>(halves, columns, i * stride);
    Regroup</*kSeparate=*/true>(halves);
    x[i] = {halves[0], halves[1] * imaginary_sign};
  }
}

template <bool kAdjacent, class V, class Scalar>
JK_OUTLINE void StoreColumns(const Members<Scalar>& given, ptrdiff_t stride, const Complex<V>* x,
                             const int64_t* positions, int64_t count,
                             const PartScales<V>& given_scales) {
  const Members<Scalar> columns = given;
  PartScales<V> scales = given_scales;
  for (int64_t i = 0; i < count; ++i) {
    const Complex<V>& entry = x[positions[i]];
    V halves[2] = {scales.Apply(entry.re, 0), scales.Apply(entry.im, 1)};
    Regroup</*kSeparate=*/false>(halves);
    MoveInterleaved<kAdjacent>(halves, columns, i * stride);
  }
}

}  // namespace jaxkernels::inline JK_ISA
