// Reduction to upper Hessenberg form, a = q h q^H, with LAPACK's reflectors.
#pragma once

#include "algorithms/steps/qr.h"

namespace jaxkernels::inline JK_ISA {

// On a GPU, other threads hide the latency.
inline constexpr int kRowsInBlock = kOnGpu ? 1 : 4;

// Calls body(first, Fixed<count>) on blocks that cover [0, rows). The sums of a block's rows are
// independent, which hides their latency.
template <class Team, class Body>
JK_INLINE void ShareBlocksOfRows(const Team& team, int rows, Body&& body) {
  int i = 0;
  if constexpr (kRowsInBlock > 1) {
    static_assert(Team::kAlone);
    for (; i + kRowsInBlock <= rows; i += kRowsInBlock) body(i, Fixed<kRowsInBlock>{});
  }
  Share(team, i, rows, [&](int row) JK_LAMBDA { body(row, Fixed<1>{}); });
}

namespace hessenberg {

// Multiplies `a` by I - tau v v^H, or by its conjugate. v[0] is taken as 1.
template <bool kConjugate, class Team, class T>
JK_OUTLINE void ReflectRows(const Team& team, const Matrix<T>& given, int rows, int columns,
                            const Matrix<T>& vector, T tau) {
  const Matrix<T> a = given, v = vector;
  const auto op = [](T x) JK_LAMBDA { return kConjugate ? Conj(x) : x; };
  ShareBlocksOfRows(team, rows, [&](int first, auto count) JK_LAMBDA {
    const Matrix<T> block = a.From(first, 0);
    T sums[count.value];
    For(0, count, [&](int i) JK_LAMBDA { sums[i] = block(i, 0); });
    for (int j = 1; j < columns; ++j) {
      T entry = op(v[j]);
      For(0, count, [&](int i) JK_LAMBDA { sums[i] = PlusProduct(sums[i], block(i, j), entry); });
    }
    For(0, count, [&](int i) JK_LAMBDA {
      sums[i] = sums[i] * op(tau);
      block(i, 0) = block(i, 0) - sums[i];
    });
    for (int j = 1; j < columns; ++j) {
      T entry = Conj(op(v[j]));
      For(0, count,
          [&](int i) JK_LAMBDA { block(i, j) = MinusProduct(block(i, j), sums[i], entry); });
    }
  });
  team.Sync();
}

// A last reflector of length 1 serves only to make a complex entry real.
template <class T>
JK_INLINE int CountReflectors(int n) {
  return kIsComplex<T> ? n - 1 : n - 2;
}

}  // namespace hessenberg

// Overwrites `a` with h and, below it, the reflectors. `tau` has n - 1 entries.
template <class Team, class T>
JK_OUTLINE void ReduceToHessenberg(const Team& team, Matrix<T> a, int n, T* tau) {
  if (!kIsComplex<T> && n >= 2 && team.Rank() == 0) tau[n - 2] = T{};
  for (int k = 0; k < hessenberg::CountReflectors<T>(n); ++k) {
    const int length = n - k - 1;
    const Matrix<T> v = a.From(k + 1, 0).Column(k);
    Reflector<T> reflector = MakeReflector(team, v, 0, length);
    if (team.Rank() == 0) {
      v[0] = FromParts<T>(reflector.beta);
      tau[k] = reflector.tau;
    }
    team.Sync();
    hessenberg::ReflectRows<false>(team, a.From(0, k + 1), n, length, v, reflector.tau);
    hessenberg::ReflectRows<true>(team, a.From(k + 1, k + 1).Transposed(), length, length, v,
                                  reflector.tau);
  }
  team.Sync();
}

// Forms q from the results of ReduceToHessenberg.
template <class Team, class T>
JK_OUTLINE void FormHessenbergBasis(const Team& team, Matrix<T> q, Matrix<T> a, int n, T* tau) {
  if (!kOnGpu && !kIsComplex<T> && n == 2) return SetIdentity(team, q, Fixed<2>{}, Fixed<2>{});
  Share(team, 0, n,
        [&](int i) JK_LAMBDA { q(i, 0) = q(0, i) = FromParts<T>(Splat<RealOf<T>>(i == 0)); });
  // On a GPU, a count below that of the columns meets the fault of ptxas in test_ptx.py.
  const int count = kOnGpu ? n - 1 : hessenberg::CountReflectors<T>(n);
  FormQ(team, a.From(1, 0), tau, n - 1, count, q.From(1, 1), n - 1);
}

template <class Team, class T>
JK_INLINE void ClearBelowSubdiagonal(const Team& team, Matrix<T> a, int n) {
  ForEach(team, 2, n, [&](int i) JK_LAMBDA {
    JK_ROLLED
    for (int j = 0; j < i - 1; ++j) a(i, j) = T{};
  });
}

// Adding zero gives all zeros one sign, whatever the neighbouring lanes made of it.
template <class Team, class T>
JK_INLINE void ScaleHessenberg(const Team& team, Matrix<T> h, int n, RealOf<T> unit) {
  ForEach(team, 0, n, [&](int i) JK_LAMBDA {
    for (int j = Max(i - 1, 0); j < n; ++j) h(i, j) = h(i, j) * unit + T{};
  });
}

}  // namespace jaxkernels::inline JK_ISA
