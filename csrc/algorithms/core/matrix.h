// Strided views of matrices, and sizes that may be known at compile time.
#pragma once

#include "algorithms/core/complex.h"

namespace jaxkernels::inline JK_ISA {

// Algorithms take each size as an int or as one of these; with it their loops unroll.
template <int kValue>
struct Fixed {
  static constexpr int value = kValue;
  JK_INLINE constexpr operator int() const { return kValue; }
};

template <class Size>
inline constexpr bool kIsFixed = !std::is_integral_v<Size>;

// Calls body(Fixed<size>{}), for a size in [kLeast, kMost].
template <int kLeast, int kMost, class Body>
JK_INLINE void WithFixed(int size, Body&& body) {
  if constexpr (kLeast == kMost) {
    body(Fixed<kMost>{});
  } else if (size == kMost) {
    body(Fixed<kMost>{});
  } else {
    WithFixed<kLeast, kMost - 1>(size, body);
  }
}

// Calls body(i) for i in [begin, end), unrolled if `end` is Fixed.
template <class Size, class Body>
JK_INLINE void For(int begin, Size end, Body&& body) {
  if constexpr (kIsFixed<Size>) {
    JK_UNROLL
    for (int i = 0; i < Size::value; ++i) {
      if (i >= begin) body(i);
    }
  } else {
    for (int i = begin; i < end; ++i) body(i);
  }
}

template <class T>
struct Matrix {
  T* data;
  Index row_stride, column_stride = 1;

  JK_INLINE T& operator()(int i, int j) const { return data[i * row_stride + j * column_stride]; }
  // For a vector, which is one row.
  JK_INLINE T& operator[](int j) const { return data[j * column_stride]; }

  JK_INLINE Matrix Column(int j) const { return From(0, j).Transposed(); }

  // The view whose first entry is (i, j).
  JK_INLINE Matrix From(int i, int j) const { return {&(*this)(i, j), row_stride, column_stride}; }
  JK_INLINE Matrix Transposed() const { return {data, column_stride, row_stride}; }
  JK_INLINE Matrix TransposedIf(bool transpose) const { return transpose ? Transposed() : *this; }
  JK_INLINE Matrix RowsReversed(int rows) const {
    return {&(*this)(rows - 1, 0), -row_stride, column_stride};
  }
  JK_INLINE Matrix ColumnsReversed(int columns) const {
    return {&(*this)(0, columns - 1), row_stride, -column_stride};
  }
  // Turns an upper triangle into a lower one.
  JK_INLINE Matrix Reversed(int n) const {
    return {&(*this)(n - 1, n - 1), -row_stride, -column_stride};
  }
};

}  // namespace jaxkernels::inline JK_ISA
