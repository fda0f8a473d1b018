// Householder reductions of Rows whose largest entry is about 1, and their orthogonal factors.
#pragma once

#include "cuda/tuned/band_iterations.h"
#include "cuda/tuned/rows.h"

namespace jaxkernels::tuned {

// I - tau v v^T, where v is the column that it reduces with another `head`.
template <class R>
struct alignas(2 * sizeof(R)) Reflection {
  R head, tau;
};

// The reflectors of one side. Number k acts on the indices from k on.
template <class Rows>
struct Reflectors {
  typename Rows::Vector (&vectors)[Rows::kOrder];
  Reflection<typename Rows::Real> (&reflections)[Rows::kOrder];

  // Makes reflector k of a column, which becomes its vector. Has a barrier.
  template <class R>
  __device__ __forceinline__ Reflection<R> Make(int k, typename Rows::Column& column,
                                                R& reduced) const {
    auto& v = vectors[k];
    Rows::Publish(column, k, v);
    Rows::Sync();
    const R first = v[0];
    const R tail = Rows::Reduce([&](int i) { return i == 0 ? 0 : v[i] * v[i]; }, Plus{});
    const R norm = TimesSignOf(QuickRoot(first * first + tail), first), head = first + norm;
    const bool negligible = tail < kNegligible<R> * kNegligible<R>;
    // This tau keeps the reflector orthogonal whatever the error in the norm.
    const Reflection<R> reflection{negligible ? 0 : head,
                                   negligible ? 0 : 2 * RoundedReciprocal(head * head + tail)};
    Rows::ForRows([&](int r, int row) {
      if (row != k) return;
      column[r] = reflection.head;
      reflections[k] = reflection;
      reduced = negligible ? first : -norm;
    });
    return reflection;
  }

  // The leading `columns` of the product of those from `first` on, which it overwrites.
  __device__ __forceinline__ void Multiply(int first, int order, int columns, Rows& q) const {
    using R = typename Rows::Real;
    q.Fill(order, Rows::kOrder, [&](int i, int j) { return R(i - first == j); });
    Rows::Sync();
    JK_ROLLED
    for (int k = first; k < columns; ++k) {
      const Reflection<R> reflection = reflections[k];
      typename Rows::Column weights;
      q.Multiply(order - k, vectors[k], reflection.head, weights);
      for (R& weight : weights) weight *= reflection.tau;
      q.SubtractAndAdvance(order - k, weights, vectors[k], reflection.head);
      Rows::Sync();
      Rows::ForRows([&](int r, int row) { vectors[k][row] = q.lead[r]; });
    }
    Rows::Sync();
    q.Fill(order, columns, [&](int i, int j) { return j < first ? R(i == j) : vectors[j][i]; });
  }
};

// For a symmetric matrix. `product` is scratch.
template <class Rows, class R>
__device__ __forceinline__ void Tridiagonalize(Rows& a, int n, const Reflectors<Rows>& reflectors,
                                               Band<R>* band, typename Rows::Vector& product) {
  a.Advance();
  JK_ROLLED
  for (int k = 1;; ++k) {
    Rows::ForRows([&](int r, int row) {
      if (row == k - 1) band[row].diagonal = a.lead[r];
    });
    if (k == n) return;
    typename Rows::Column own, weights;  // The update overwrites the lead while it reads `own`.
    For(0, Fixed<Rows::kRows>{}, [&](int r) { own[r] = a.lead[r]; });
    const auto [head, tau] = reflectors.Make(k, own, band[k - 1].coupling);
    auto& v = reflectors.vectors[k];
    a.Multiply(n - k, v, head, weights);
    for (R& weight : weights) weight *= tau;
    Rows::Publish(weights, k, product);
    Rows::Sync();
    const auto term = [&, first = head](int i) { return product[i] * (i == 0 ? first : v[i]); };
    const R overlap = tau * Rows::Reduce(term, Plus{});
    For(0, Fixed<Rows::kRows>{}, [&](int r) { weights[r] -= overlap * own[r]; });
    a.SubtractAndAdvance(n - k, weights, v, head, own, product);
  }
}

// Reduces the lead of `a` from row k on. The team also holds the transpose, in which the product
// with the reflector needs no sum across threads. `width` columns are left, from column `next`.
template <class Rows, class R>
__device__ __forceinline__ void ReduceLead(Rows& a, Rows& transpose, int k, int height, int next,
                                           int width, const Reflectors<Rows>& reflectors,
                                           R& reduced, typename Rows::Vector& product) {
  const auto [head, tau] = reflectors.Make(k, a.lead, reduced);
  typename Rows::Column weights;
  transpose.Multiply(height, reflectors.vectors[k], head, weights);
  for (R& weight : weights) weight *= tau;
  Rows::Publish(weights, next, product);
  transpose.SubtractAndAdvance(height, weights, reflectors.vectors[k], head);
  Rows::Sync();
  a.Subtract(width, a.lead, product);
}

// For m >= n, to an upper bidiagonal matrix.
template <class Rows, class R>
__device__ __forceinline__ void Bidiagonalize(Rows& a, Rows& transpose, int m, int n,
                                              const Reflectors<Rows>& left,
                                              const Reflectors<Rows>& right, Band<R>* band,
                                              typename Rows::Vector& product) {
  a.Advance();
  JK_ROLLED
  for (int k = 0;; ++k) {
    const int next = k + 1;
    ReduceLead(a, transpose, k, m - k, next, n - next, left, band[k].diagonal, product);
    if (next == n) return;
    ReduceLead(transpose, a, next, n - next, next, m - next, right, band[k].coupling, product);
  }
}

}  // namespace jaxkernels::tuned
