// A fused kernel's arrays as matrices of lanes, for the routines that work on them directly.
#pragma once

#include "algorithms/core/matrix.h"
#include "host/fused/direct.h"
#include "host/lanes/simd.h"

namespace jaxkernels::inline JK_ISA {

template <class V>
JK_INLINE Matrix<V> InArray(void* array, ptrdiff_t blocks, int columns) {
  return {static_cast<V*>(array), columns * blocks, blocks};
}

template <class V, class Rows, class Columns>
JK_INLINE void CopyMatrix(Matrix<V> to, Matrix<V> from, Rows rows, Columns columns) {
  For(0, rows,
      [&](int i) JK_LAMBDA { For(0, columns, [&](int j) JK_LAMBDA { to(i, j) = from(i, j); }); });
}

// An array of int32 with as many lanes as V, in which the algorithms hold whole numbers.
template <class V>
class IntegerArray {
 public:
  JK_INLINE IntegerArray(void* array, ptrdiff_t blocks)
      : entries_(static_cast<Integers*>(array)), blocks_(blocks) {}

  JK_INLINE V Load(int i) const { return Convert<V>(entries_[i * blocks_]); }
  JK_INLINE void Store(int i, V value) const { entries_[i * blocks_] = Convert<Integers>(value); }

  // As SafePivot. Rounding leaves a large number out of range.
  JK_INLINE V LoadPivot(int row, int rows) const {
    const V pivot = Load(row);
    return Select((pivot >= V{}) & (pivot < Splat<V>(rows)), pivot, Splat<V>(row));
  }

 private:
  using Integers = typename VectorOf<int32_t, JK_VECTOR_BYTES ? 4 * kWidthOf<V> : 0>::Type;

  template <class To, class From>
  static JK_INLINE To Convert(From value) {
    if constexpr (kWidthOf<V> == 1) {
      return static_cast<To>(value);
    } else {
      return __builtin_convertvector(value, To);
    }
  }

  Integers* entries_;
  ptrdiff_t blocks_;
};

// Room for vectors: the stack, and so registers, if the order is Fixed, and else the workspace.
template <class V, class Size, int kMatrices, int kColumns>
class Room {
 public:
  static int64_t WorkspaceVectors(int n) {
    return kIsFixed<Size> ? 0 : n * (kMatrices * Stride(n) + kColumns);
  }

  JK_INLINE Room(Size n, void* workspace) : n_(n), workspace_(static_cast<V*>(workspace)) {}

  JK_INLINE Matrix<V> matrix(int index = 0) {
    return {start() + index * n_ * Stride(n_), Stride(n_)};
  }
  JK_INLINE V* column(int index) { return start() + n_ * (kMatrices * Stride(n_) + index); }

 private:
  // An odd stride keeps a column from falling into a few cache sets.
  static JK_INLINE int Stride(int n) { return n < 16 ? n : n | 1; }

  JK_INLINE V* start() { return kIsFixed<Size> ? local_ : workspace_; }

  static constexpr int kOrder = Size{};
  V local_[kOrder * (kMatrices * kOrder + kColumns) + 1];
  Size n_;
  V* workspace_;
};

// The order `n` as a Size.
template <class Size>
JK_INLINE Size OrderAs(int n) {
  if constexpr (kIsFixed<Size>) {
    return {};
  } else {
    return n;
  }
}

// Orders up to this one are unrolled. Narrow vectors do not repay the build time of more.
inline constexpr int kLargestUnrolledDirect = JK_VECTOR_BYTES < 32 ? 4 : 8;

// Sets the problem's function to Solver<V, Size>::Solve, with a Fixed size up to `kLargest`.
template <template <class, class> class Solver, class V, int kLargest = kLargestUnrolledDirect>
void ChooseOrder(fused::DirectProblem& problem, int n) {
  const auto choose = [&]<class Size>(Size) {
    problem.solve = Solver<V, Size>::Solve;
    problem.workspace_vectors = Solver<V, Size>::Storage::WorkspaceVectors(n);
  };
  n <= kLargest ? WithFixed<1, kLargest>(n, choose) : choose(n);
}

template <template <class, class> class Solver, int kLargest = kLargestUnrolledDirect>
void ChooseSolver(fused::DirectProblem& problem, DType dtype, int n) {
  if (dtype == DType::kFloat32) return ChooseOrder<Solver, Lanes<float>, kLargest>(problem, n);
  ChooseOrder<Solver, Lanes<double>, kLargest>(problem, n);
}

}  // namespace jaxkernels::inline JK_ISA
