// The register-tiled product in which blocked algorithms spend their time.
#pragma once

#include "algorithms/core/team.h"

namespace jaxkernels::inline JK_ISA {

// A tile's sums and the operands of one step must fit in the vector registers.
#if defined(JK_GPU)
template <class T>
inline constexpr int kTileRows = kIsComplex<T> ? 2 : 4;
template <class T>
inline constexpr int kTileColumns = 1;
#elif defined(__AVX512F__) || defined(__aarch64__)
template <class T>
inline constexpr int kTileRows = 4;
template <class T>
inline constexpr int kTileColumns = kIsComplex<T> ? 2 : 4;
#else
template <class T>
inline constexpr int kTileRows = kIsComplex<T> ? 2 : 4;
template <class T>
inline constexpr int kTileColumns = kIsComplex<T> ? 2 : 3;
#endif

template <int kRows, int kColumns, bool kConjugateA, class T, class A>
JK_INLINE void SubtractTile(Matrix<T> c, Matrix<A> a, Matrix<T> b, int depth) {
  constexpr Fixed<kRows> rows;
  constexpr Fixed<kColumns> columns;
  T sum[kRows][kColumns];
  For(0, rows,
      [&](int i) JK_LAMBDA { For(0, columns, [&](int j) JK_LAMBDA { sum[i][j] = c(i, j); }); });
  for (int p = 0; p < depth; ++p) {
    For(0, rows, [&](int i) JK_LAMBDA {
      auto factor = kConjugateA ? Conj(a(i, p)) : a(i, p);
      For(0, columns,
          [&](int j) JK_LAMBDA { sum[i][j] = MinusProduct(sum[i][j], factor, b(p, j)); });
    });
  }
  For(0, rows,
      [&](int i) JK_LAMBDA { For(0, columns, [&](int j) JK_LAMBDA { c(i, j) = sum[i][j]; }); });
}

// C -= A B (or conj(A) B), for C of kRows by `columns`. The entries of A may be scalars.
template <int kRows, bool kConjugateA = false, class T, class A>
JK_OUTLINE void SubtractProduct(const Matrix<T>& c, const Matrix<A>& a, const Matrix<T>& b,
                                int columns, int depth) {
  constexpr int kColumns = kTileColumns<T>;
  int j = 0;
  for (; j + kColumns <= columns; j += kColumns) {
    SubtractTile<kRows, kColumns, kConjugateA>(c.From(0, j), a, b.From(0, j), depth);
  }
  if constexpr (kColumns > 1) {
    if (j == columns) return;
    WithFixed<1, kColumns - 1>(columns - j, [&](auto rest) JK_LAMBDA {
      SubtractTile<kRows, rest.value, kConjugateA>(c.From(0, j), a, b.From(0, j), depth);
    });
  }
}

// Calls body(first, Fixed<width>{}) for blocks of at most kTileRows<T> that cover [0, size). The
// ragged block comes first, where left-looking algorithms have no product to form.
template <class T, class Body>
JK_INLINE void ForEachBlock(int size, Body&& body) {
  constexpr int kBlock = kTileRows<T>;
  const int ragged = size % kBlock;
  if (ragged > 0) WithFixed<1, kBlock - 1>(ragged, [&](auto width) JK_LAMBDA { body(0, width); });
  for (int first = ragged; first < size; first += kBlock) body(first, Fixed<kBlock>{});
}

// The rows of a product's column that one thread of a GPU computes.
inline constexpr int kProductStrip = 4;

// C -= A B, where B is n by n and all rows are contiguous. A team may bring its own.
template <class Team, class T, class Size>
JK_INLINE void SubtractSquareProduct(const Team& team, Matrix<T> c, Matrix<T> a, Matrix<T> b,
                                     Size rows, Size n) {
  if constexpr (requires { team.SubtractSquareProduct(c, a, b, rows, n); }) {
    team.SubtractSquareProduct(c, a, b, rows, n);
  } else if constexpr (Team::kAlone && kIsFixed<Size>) {
    constexpr int kOrder = Size::value, kRows = kOrder == 4 ? 2 : kOrder;  // Of sums in registers.
    for (int i = 0; i < kOrder; i += kRows) {
      SubtractTile<kRows, kOrder, false>(c.From(i, 0), a.From(i, 0), b, kOrder);
    }
  } else if constexpr (kOnGpu) {
    constexpr Fixed<kProductStrip> strip;
    ForEachEntry(team, (rows + strip - 1) / strip, n, [&](int number, int j) JK_LAMBDA {
      const int first = number * strip;
      T sums[kProductStrip] = {};
      for (int k = 0; k < n; ++k) {
        const T factor = b(k, j);
        For(0, strip, [&](int i) JK_LAMBDA {
          sums[i] = MinusProduct(sums[i], a(Min<int>(first + i, rows - 1), k), factor);
        });
      }
      For(0, strip, [&](int i) JK_LAMBDA {
        if (first + i < rows) c(first + i, j) = c(first + i, j) + sums[i];
      });
    });
  } else {
    ForEachBlock<T>(rows, [&](int i, auto height) JK_LAMBDA {
      SubtractProduct<height.value>(c.From(i, 0), a.From(i, 0), b, n, n);
    });
  }
}

}  // namespace jaxkernels::inline JK_ISA
