// Register tiles of a matrix product. Unlike the other kernels they put a row in a vector, not a
// member in each lane, since a product needs no choices and so gains nothing from packing.
#pragma once

#include <cstddef>

#include "algorithms/core/matrix.h"
#include "host/lanes/simd.h"
#include "host/tuning.h"

namespace jaxkernels::inline JK_ISA {

// The same tiles, one below the other, in each of a run of members. Distances are in elements.
template <class S>
struct TileRun {
  const S *a, *b;
  S* x;
  ptrdiff_t a_member, b_member, x_member;
  ptrdiff_t a_row, a_inner, b_inner, x_row;
  int members, tiles, k;
  int second_column;           // Where a row's second vector starts. It may overlap the first.
  ScalarOf<S> a_sign, b_sign;  // Of the imaginary parts.
};

// kCount adjacent elements, with real and imaginary parts alternating.
template <class S, int kCount>
using Strip =
    typename VectorOf<ScalarOf<S>, kIsComplex<S> || (kCount > 1) ? kCount * sizeof(S) : 0>::Type;

template <class S>
inline constexpr int kWidestStrip = JK_VECTOR_BYTES ? JK_VECTOR_BYTES / sizeof(S) : 1;

template <class V>
JK_INLINE V LoadStrip(const void* from) {
  V strip;
  memcpy(&strip, from, sizeof(V));
  return strip;
}

// The vector whose entry i is entry(i).
template <class V, class Entry>
JK_INLINE V VectorWith(Entry entry) {
  return [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) JK_LAMBDA {
    return V{entry(kIndex)...};
  }(std::make_integer_sequence<int, sizeof(V) / sizeof(V{}[0])>());
}

template <class V>
JK_INLINE V SwapParts(V strip) {
  return VectorWith<V>([&](int i) JK_LAMBDA { return strip[i ^ 1]; });
}

template <class S, int kRows, class Body>
JK_INLINE void ForEachTile(const TileRun<S>& run, Body body) {
  for (int member = 0; member < run.members; ++member) {
    const S* a = run.a + member * run.a_member;
    S* x = run.x + member * run.x_member;
    for (int tile = 0; tile < run.tiles; ++tile, a += kRows * run.a_row, x += kRows * run.x_row) {
      body(a, run.b + member * run.b_member, x);
    }
  }
}

// Tiles of kRows rows and kStrips strips, as sums of multiples of b's rows, which are contiguous.
template <class S, int kRows, int kStrips, int kCount>
JK_OUTLINE void CombineRows(const TileRun<S>& given) {
  using V = Strip<S, kCount>;
  constexpr Fixed<kRows> rows;
  constexpr Fixed<kStrips> strips;
  const TileRun<S> run = given;  // Stores cannot alias a copy.
  ForEachTile<S, kRows>(run, [&](const S* a, const S* b, S* x) JK_LAMBDA {
    V by_real[kRows][kStrips] = {}, by_imaginary[kRows][kStrips] = {};
    int remaining = run.k;
    do {
      V row[kStrips];
      For(0, strips, [&](int j) JK_LAMBDA { row[j] = LoadStrip<V>(b + j * run.second_column); });
      For(0, rows, [&](int i) JK_LAMBDA {
        For(0, strips, [&](int j) JK_LAMBDA {
          by_real[i][j] += Re(a[i * run.a_row]) * row[j];
          if constexpr (kIsComplex<S>) by_imaginary[i][j] += Im(a[i * run.a_row]) * row[j];
        });
      });
      a += run.a_inner;
      b += run.b_inner;
    } while (--remaining);
    For(0, rows, [&](int i) JK_LAMBDA {
      For(0, strips, [&](int j) JK_LAMBDA {
        V sum = by_real[i][j];
        if constexpr (kIsComplex<S>) {
          V plain = VectorWith<V>([&](int at) JK_LAMBDA { return at % 2 ? run.b_sign : 1; });
          V turned = VectorWith<V>(
              [&](int at) JK_LAMBDA { return at % 2 ? run.a_sign : -run.a_sign * run.b_sign; });
          sum = sum * plain + SwapParts(by_imaginary[i][j]) * turned;
        }
        memcpy(static_cast<void*>(x + i * run.x_row + j * run.second_column), &sum, sizeof(V));
      });
    });
  });
}

// With AVX-512, a row of up to eight real numbers is one strip, whose other lanes are masked off.
inline constexpr int kLargestSquare = JK_VECTOR_BYTES == 64 ? 8 : kLargestUnrolled;

template <class V, int kLength, class S>
JK_INLINE V LoadRow(const S* from) {
#if JK_VECTOR_BYTES == 64
  constexpr bool kMasked = kLength * sizeof(S) < sizeof(V);
  if constexpr (kMasked && sizeof(S) == 4) return _mm256_maskz_loadu_ps((1 << kLength) - 1, from);
  if constexpr (kMasked && sizeof(S) == 8) return _mm512_maskz_loadu_pd((1 << kLength) - 1, from);
#endif
  return LoadStrip<V>(from);
}

template <int kLength, class V, class S>
JK_INLINE void StoreRow(S* to, V strip) {
#if JK_VECTOR_BYTES == 64
  constexpr bool kMasked = kLength * sizeof(S) < sizeof(V);
  if constexpr (kMasked && sizeof(S) == 4)
    return _mm256_mask_storeu_ps(to, (1 << kLength) - 1, strip);
  if constexpr (kMasked && sizeof(S) == 8)
    return _mm512_mask_storeu_pd(to, (1 << kLength) - 1, strip);
#endif
  memcpy(to, &strip, sizeof(V));
}

// Whole real matrices of one small order, where loops would cost more than the arithmetic.
template <class S, int kOrder, bool kTransposeA, bool kTransposeB>
JK_OUTLINE void MultiplySquares(const TileRun<S>& given) {
  constexpr int kCount = kOrder > 4 ? 8 : kOrder % 2 ? 1 : Min(kOrder, kWidestStrip<S>);
  using V = Strip<S, kCount>;
  constexpr Fixed<kOrder> order;
  constexpr Fixed<Max(kOrder / kCount, 1)> strips;
  constexpr int kAhead = 1024 / sizeof(S);
  const TileRun<S> run = given;
  for (int member = 0; member < run.members; ++member) {
    const auto a = Matrix<const S>{run.a + member * run.a_member, order}.TransposedIf(kTransposeA);
    const auto b = Matrix<const S>{run.b + member * run.b_member, order}.TransposedIf(kTransposeB);
    S* const x = run.x + member * run.x_member;
    // So many instructions go to a cache line that the processor would not look far enough ahead.
    for (int at = 0; at < kOrder * kOrder; at += 64 / sizeof(S)) {
      __builtin_prefetch(a.data + kAhead + at);
      __builtin_prefetch(b.data + kAhead + at);
      __builtin_prefetch(x + kAhead + at, 1);
    }
    V sums[kOrder][strips.value];  // Stored last, so that no load waits for a store.
    For(0, strips, [&](int strip) JK_LAMBDA {
      const int j = strip * kCount;
      V rows[kOrder];
      For(0, order, [&](int l) JK_LAMBDA {
        if constexpr (kTransposeB && kCount > 1) {
          rows[l] = VectorWith<V>([&](int at) JK_LAMBDA { return at < kOrder ? b(l, j + at) : 0; });
        } else {
          rows[l] = LoadRow<V, kOrder>(&b(l, j));
        }
      });
      For(0, order, [&](int i) JK_LAMBDA {
        sums[i][strip] = a(i, 0) * rows[0];
        For(1, order, [&](int l) JK_LAMBDA { sums[i][strip] += a(i, l) * rows[l]; });
      });
    });
    For(0, order, [&](int i) JK_LAMBDA {
      For(0, strips, [&](int strip) JK_LAMBDA {
        StoreRow<kOrder>(x + i * kOrder + strip * kCount, sums[i][strip]);
      });
    });
  }
}

// Adds the halves of a strip until one element is left.
template <class S, int kCount>
JK_INLINE S SumOfStrip(Strip<S, kCount> strip) {
  if constexpr (kCount == 1) {
    return BitCast<S>(strip);
  } else {
    Strip<S, kCount / 2> halves[2];
    memcpy(halves, &strip, sizeof(strip));
    return SumOfStrip<S, kCount / 2>(halves[0] + halves[1]);
  }
}

// Tiles of kRows rows and one column, as inner products of a's rows with b, all contiguous.
template <class S, int kRows>
JK_OUTLINE void InnerProducts(const TileRun<S>& given) {
  constexpr int kCount = kWidestStrip<S>;
  using V = Strip<S, kCount>;
  constexpr Fixed<kRows> rows;
  const TileRun<S> run = given;
  const int whole = run.k / kCount * kCount;
  ForEachTile<S, kRows>(run, [&](const S* a, const S* b, S* x) JK_LAMBDA {
    V like_parts[kRows] = {}, unlike_parts[kRows] = {};
    for (int l = 0; l < whole; l += kCount) {
      const V column = LoadStrip<V>(b + l);
      For(0, rows, [&](int i) JK_LAMBDA {
        const V row = LoadStrip<V>(a + i * run.a_row + l);
        like_parts[i] += row * column;
        if constexpr (kIsComplex<S>) unlike_parts[i] += row * SwapParts(column);
      });
    }
    For(0, rows, [&](int i) JK_LAMBDA {
      const S* const row = a + i * run.a_row;
      S like = SumOfStrip<S, kCount>(like_parts[i]);
      if constexpr (kIsComplex<S>) {
        S unlike = SumOfStrip<S, kCount>(unlike_parts[i]);
        for (int l = whole; l < run.k; ++l) {
          like = like + S{row[l].re * b[l].re, row[l].im * b[l].im};
          unlike = unlike + S{row[l].re * b[l].im, row[l].im * b[l].re};
        }
        x[i * run.x_row] = {like.re - run.a_sign * run.b_sign * like.im,
                            run.b_sign * unlike.re + run.a_sign * unlike.im};
      } else {
        for (int l = whole; l < run.k; ++l) like += row[l] * b[l];
        x[i * run.x_row] = like;
      }
    });
  });
}

}  // namespace jaxkernels::inline JK_ISA
