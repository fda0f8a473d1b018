// Reduction to upper Hessenberg form, a = q h q^H, with LAPACK's reflectors.
#pragma once

#include "algorithms/reflector.h"

namespace jaxkernels::inline JK_ISA {

// Calls body(first, Fixed<count>) on blocks that cover [0, rows). The sums of a block's rows are
// independent, which hides their latency.
template <class Body>
JK_INLINE void ForBlocksOfRows(int rows, Body&& body) {
  int i = 0;
  for (; i + 4 <= rows; i += 4) body(i, Fixed<4>{});
  for (; i < rows; ++i) body(i, Fixed<1>{});
}

namespace hessenberg {

// a = a (I - tau v v^H), where v[0] is taken as 1.
template <class T>
JK_OUTLINE void ReflectRows(Matrix<T> a, int rows, int columns, const T* v, T tau) {
  ForBlocksOfRows(rows, [&](int first, auto count) JK_LAMBDA {
    const Matrix<T> block = a.From(first, 0);
    T sums[count.value];
    For(0, count, [&](int i) JK_LAMBDA { sums[i] = block(i, 0); });
    for (int j = 1; j < columns; ++j) {
      T entry = v[j];
      For(0, count, [&](int i) JK_LAMBDA { sums[i] = PlusProduct(sums[i], block(i, j), entry); });
    }
    For(0, count, [&](int i) JK_LAMBDA {
      sums[i] = sums[i] * tau;
      block(i, 0) = block(i, 0) - sums[i];
    });
    for (int j = 1; j < columns; ++j) {
      T entry = Conj(v[j]);
      For(0, count,
          [&](int i) JK_LAMBDA { block(i, j) = MinusProduct(block(i, j), sums[i], entry); });
    }
  });
}

// A last reflector of length 1 serves only to make a complex entry real.
template <class T>
JK_INLINE int CountReflectors(int n) {
  return kIsComplex<T> ? n - 1 : n - 2;
}

}  // namespace hessenberg

// Overwrites `a` with h and, below it, the reflectors. `tau` and `work` have n entries.
template <class T>
JK_OUTLINE void ReduceToHessenberg(Matrix<T> a, int n, T* tau, T* work) {
  if (n >= 2) tau[n - 2] = T{};
  for (int k = 0; k < hessenberg::CountReflectors<T>(n); ++k) {
    const int length = n - k - 1;
    Reflector<T> reflector = MakeReflector(&a(k + 1, k), a.row_stride, 0, length);
    a(k + 1, k) = FromParts<T>(reflector.beta);
    tau[k] = reflector.tau;
    for (int i = 1; i < length; ++i) work[i] = a(k + 1 + i, k);
    hessenberg::ReflectRows(a.From(0, k + 1), n, length, work, tau[k]);
    for (int i = 1; i < length; ++i) work[i] = Conj(work[i]);
    hessenberg::ReflectRows(a.From(k + 1, k + 1).Transposed(), length, length, work, Conj(tau[k]));
  }
}

// Forms q from the results of ReduceToHessenberg. It is fastest with contiguous columns.
template <class T>
JK_OUTLINE void FormHessenbergBasis(Matrix<T> q, Matrix<T> a, int n, const T* tau, T* work) {
  for (int j = 0; j < n; ++j) {
    for (int i = 0; i < n; ++i) q(i, j) = FromParts<T>(Splat<RealOf<T>>(i == j));
  }
  for (int k = hessenberg::CountReflectors<T>(n) - 1; k >= 0; --k) {
    const int length = n - k - 1;
    for (int i = 1; i < length; ++i) work[i] = Conj(a(k + 1 + i, k));
    hessenberg::ReflectRows(q.From(k + 1, k + 1).Transposed(), length, length, work, tau[k]);
  }
}

template <class T>
JK_INLINE void ClearBelowSubdiagonal(Matrix<T> a, int n) {
  for (int i = 2; i < n; ++i) {
    for (int j = 0; j < i - 1; ++j) a(i, j) = T{};
  }
}

}  // namespace jaxkernels::inline JK_ISA
