// Hermitian eigenproblems by reduction to a real tridiagonal matrix and shifted QR iteration.
// The matrix must have been through ScaleToWorkingRange.
#pragma once

#include "algorithms/steps/deflation.h"
#include "algorithms/steps/qr.h"

namespace jaxkernels::inline JK_ISA {

// One pass over the trailing triangle does A -= v w^H + w v^H, which is left over from the last
// reflector, and product = A next_v.
template <class T>
struct TridiagonalVectors {
  T *v, *w, *next_v, *product;
};

// That pass for the rows from `row` on, in the triangle that begins at column `first`.
template <class T, int kRows>
JK_INLINE void UpdateAndMultiplyRows(Matrix<T> a, TridiagonalVectors<T> x, int first, int row,
                                     Fixed<kRows> rows) {
  T v[kRows], w[kRows], next_v[kRows], sum[kRows];
  For(0, rows, [&](int r) JK_LAMBDA {
    v[r] = x.v[row + r];
    w[r] = x.w[row + r];
    next_v[r] = x.next_v[row + r];
    sum[r] = T{};
  });
  const auto update = [&](int r, int j, T v_j, T w_j) JK_LAMBDA {
    T& entry = a(row + r, j);
    return entry = MinusProduct(MinusProduct(entry, v[r], Conj(w_j)), w[r], Conj(v_j));
  };
  for (int j = first; j < row; ++j) {
    T v_j = x.v[j], w_j = x.w[j], next_v_j = x.next_v[j];
    T product = x.product[j];
    For(0, rows, [&](int r) JK_LAMBDA {
      T entry = update(r, j, v_j, w_j);
      sum[r] = PlusProduct(sum[r], entry, next_v_j);
      product = PlusProduct(product, Conj(entry), next_v[r]);
    });
    x.product[j] = product;
  }
  For(0, rows, [&](int j) JK_LAMBDA {
    sum[j] = sum[j] + next_v[j] * Re(update(j, row + j, v[j], w[j]));
    For(j + 1, rows, [&](int r) JK_LAMBDA {
      T entry = update(r, row + j, v[j], w[j]);
      sum[r] = PlusProduct(sum[r], entry, next_v[j]);
      sum[j] = PlusProduct(sum[j], Conj(entry), next_v[r]);
    });
    x.product[row + j] = sum[j];
  });
}

template <class Team, class T>
JK_INLINE void UpdateAndMultiply(const Team& team, Matrix<T> a, TridiagonalVectors<T> x, int first,
                                 int n) {
  if constexpr (Team::kAlone) {
    constexpr int kRows = kIsComplex<T> ? 1 : 2;
    int row = first;
    if (kRows > 1 && (n - row) % kRows != 0) UpdateAndMultiplyRows(a, x, first, row++, Fixed<1>{});
    for (; row < n; row += kRows) UpdateAndMultiplyRows(a, x, first, row, Fixed<kRows>{});
  } else {
    // In one pass, every thread would add to every entry of the product.
    ForEach(team, first, n, [&](int i) JK_LAMBDA {
      for (int j = first; j <= i; ++j) {
        a(i, j) = MinusProduct(MinusProduct(a(i, j), x.v[i], Conj(x.w[j])), x.w[i], Conj(x.v[j]));
      }
    });
    ForEach(team, first, n, [&](int i) JK_LAMBDA {
      T sum = x.next_v[i] * Re(a(i, i));
      for (int j = first; j < n; ++j) {
        if (j != i) sum = PlusProduct(sum, j < i ? a(i, j) : Conj(a(j, i)), x.next_v[j]);
      }
      x.product[i] = sum;
    });
  }
}

// Reduces the lower triangle to Q^H A Q with diagonal d and off-diagonal e. Returns the n - 1
// reflectors of Q, which act on the rows after the first. `work` holds 4 n entries.
template <class Team, class T>
JK_OUTLINE Reflectors<T> Tridiagonalize(const Team& team, Matrix<T> a, int n, RealOf<T>* d,
                                        RealOf<T>* e, T* tau, T* work) {
  using V = RealOf<T>;
  const Reflectors<T> q{a.From(1, 0), tau, n - 1};
  TridiagonalVectors<T> x{work, work + n, work + 2 * n, work + 3 * n};
  ForEach(team, 0, n, [&](int i) JK_LAMBDA { x.v[i] = x.w[i] = T{}; });
  for (int k = 0;; ++k) {
    T v_k = x.v[k], w_k = x.w[k];
    ForEach(team, k, n, [&](int i) JK_LAMBDA {
      a(i, k) = MinusProduct(MinusProduct(a(i, k), x.v[i], Conj(w_k)), x.w[i], Conj(v_k));
    });
    Once(team, [&]() JK_LAMBDA { d[k] = Re(a(k, k)); });
    if (k == n - 1) return q;
    EliminateColumn(team, q, k, e + k);
    if (team.Rank() == 0) x.next_v[k + 1] = FromParts<T>(Splat<V>(1));
    ForEach(team, k + 2, n, [&](int i) JK_LAMBDA { x.next_v[i] = a(i, k); });
    UpdateAndMultiply(team, a, x, k + 1, n);

    x = {x.next_v, x.w, x.v, x.product};
    T tau_k = tau[k];
    const V form =
        Sum(team, k + 1, n, [&](int i) JK_LAMBDA { return Re(Conj(x.v[i]) * x.product[i]); });
    const V correction = form * AbsSquared(tau_k) * Splat<V>(0.5);
    ForEach(team, k + 1, n,
            [&](int i) JK_LAMBDA { x.w[i] = tau_k * x.product[i] - x.v[i] * correction; });
  }
}

// The eigenvalue of the trailing 2 by 2 that is nearer its last entry.
template <class V>
JK_INLINE V WilkinsonShift(const ActiveBlock<V>& block) {
  const V half_gap = (block.bottom_d0 - block.bottom_d1) * Splat<V>(0.5);
  const V coupling = block.bottom_e * block.bottom_e;
  const V root = TimesSignOf(Sqrt(half_gap * half_gap + coupling), half_gap);
  return block.bottom_d1 - coupling / (half_gap + root);
}

// One QR step with an explicit shift. Each rotation then comes from a pivot and an entry of e that
// is not negligible, so it needs no scaling, and there is no bulge that could underflow.
template <class V>
JK_INLINE void TridiagonalSweep(V* d, V* e, const ActiveBlock<V>& block, Rotation<V>* rotations) {
  const V one = Splat<V>(1), shift = WilkinsonShift(block), top = block.top_d - shift;
  Rotation<V> previous{one, V{}};
  V pivot = top, diagonal = top, index = Splat<V>(block.first);
  for (int i = block.first; i < block.last; ++i, index += one) {
    const Mask<V> active = (index >= block.low) & (index < block.high);
    const V coupling = e[i], next_d = d[i + 1];
    const V length = Sqrt(pivot * pivot + coupling * coupling);
    const V next_pivot = (pivot * (next_d - shift) - coupling * coupling * previous.c) / length;
    Rotation<V> rotation{Select(active, pivot / length, one),
                         Select(active, coupling / length, V{})};
    const V next_diagonal = rotation.c * next_pivot;
    if (i > 0) e[i - 1] = Select(active & (index > block.low), previous.s * length, e[i - 1]);
    d[i] = Select(active, diagonal + (next_d - next_diagonal), d[i]);
    // The next step overwrites these two, unless the block ends here.
    e[i] = Select(active, rotation.s * next_pivot, coupling);
    d[i + 1] = Select(active, next_diagonal + shift, next_d);
    pivot = Select(active, next_pivot, top);
    diagonal = Select(active, next_diagonal, top);
    rotations[i] = previous = rotation;
  }
}

// Leaves the eigenvalues in d, unordered. Returns the lanes that did not converge.
template <class Team, class V>
JK_OUTLINE Mask<V> DiagonalizeTridiagonal(const Team& team, V* d, V* e, int n,
                                          RotationLog<V>& vectors) {
  const auto sweep = [&](const ActiveBlock<V>& block) JK_LAMBDA {
    TridiagonalSweep(d, e, block, vectors.NewSweep(block.first, block.last));
  };
  return IterateToDiagonal(team, d, e, n, sweep, vectors);
}

}  // namespace jaxkernels::inline JK_ISA
