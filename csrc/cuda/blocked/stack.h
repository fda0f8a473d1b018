// A view of the same part of every member's matrix.
#pragma once

#include <cuda_runtime.h>

#include "algorithms/core/matrix.h"
#include "registry/call.h"

namespace jaxkernels::blocked {

template <class T>
struct Stack {
  T* data = nullptr;
  int row_stride = 0, column_stride = 1;
  int64_t pitch = 0;
  // Member i has the matrix numbered entries.Entry(first + i).
  Buffer entries{nullptr, 1, INT64_MAX, 1};
  int64_t first = 0;
  bool conjugate = false;  // Whoever reads it applies Value.

  __device__ Matrix<T> Of(int member) const {
    return {data + entries.Entry(first + member) * pitch, row_stride, column_stride};
  }
  __device__ T Value(T stored) const { return conjugate ? Conj(stored) : stored; }

  Stack From(int i, int j) const { return Viewed(i, j, row_stride, column_stride); }
  Stack Transposed() const { return Viewed(0, 0, column_stride, row_stride); }
  Stack TransposedIf(bool transpose) const { return transpose ? Transposed() : *this; }
  Stack RowsReversed(int rows) const { return Viewed(rows - 1, 0, -row_stride, column_stride); }
  Stack Reversed(int n) const { return Viewed(n - 1, n - 1, -row_stride, -column_stride); }
  Stack ConjugatedIf(bool condition) const {
    Stack view = *this;
    view.conjugate = conjugate != condition;
    return view;
  }
  Stack Adjoint() const { return Transposed().ConjugatedIf(true); }

  JK_HOST_DEVICE bool RowsAreContiguous() const {
    return column_stride == 1 || column_stride == -1;
  }

 private:
  Stack Viewed(int i, int j, int down, int across) const {
    Stack view = *this;
    view.data += int64_t{i} * row_stride + int64_t{j} * column_stride;
    view.row_stride = down;
    view.column_stride = across;
    return view;
  }
};

}  // namespace jaxkernels::blocked

// For explicit instantiations.
#define JK_FOR_EACH_ELEMENT(instantiate) \
  instantiate(float) instantiate(double) instantiate(Complex<float>) instantiate(Complex<double>)
