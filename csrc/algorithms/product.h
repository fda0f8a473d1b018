// The register-tiled product in which blocked algorithms spend their time.
#pragma once

#include "algorithms/matrix.h"

namespace jaxkernels::inline JK_ISA {

// A tile's sums and the operands of one step must fit in the vector registers.
#if defined(__AVX512F__) || defined(__aarch64__)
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
  if (j == columns) return;
  WithFixed<1, kColumns - 1>(columns - j, [&](auto rest) JK_LAMBDA {
    SubtractTile<kRows, rest.value, kConjugateA>(c.From(0, j), a, b.From(0, j), depth);
  });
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

}  // namespace jaxkernels::inline JK_ISA
