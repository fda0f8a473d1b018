// The reductions of householder.h for matrices of up to kCapacity rows and columns, unrolled. Each
// of a crew's kColumnLanes threads keeps one column in registers, padded with zeros.
#pragma once

#include "cuda/decompositions/householder.h"

namespace jaxkernels {

template <int kCapacity>
inline constexpr int kColumnLanes = std::bit_ceil(unsigned{kCapacity});

// Calls body(Fixed<capacity>{}), with 0 for a matrix that is too large or too thin to gain.
template <class S, class Body>
void WithColumnCapacity(int rows, int columns, Body&& body) {
  const int side = std::max(rows, columns);
  if (side <= 4 || side > Tune("JK_R", 32) || side > (kIsComplex<S> ? 16 : 32) || side > 2 * std::min(rows, columns)) {
    body(Fixed<0>{});
  } else if constexpr (kIsComplex<S>) {
    WithCapacity<8, 16>(side, body);
  } else {
    WithCapacity<8, 12, 16, 24, 32>(side, body);
  }
}

template <class S, int kCapacity>
struct Column {
  static constexpr int kLanes = kColumnLanes<kCapacity>;
  S entries[kCapacity];

  static __device__ int Lane() { return threadIdx.x % kLanes; }

  // Calls body(i) for the rows from `first` on.
  template <class Body>
  static __device__ __forceinline__ void ForRows(int first, Body&& body) {
    For(first, Fixed<kCapacity>{}, body);
  }

  __device__ __forceinline__ void Load(SmallMatrix<S> a, int rows, int columns) {
    if (Lane() >= columns) rows = 0;
    ForRows(0, [&](int i) { entries[i] = i < rows ? a(i, Lane()) : S{}; });
  }
  __device__ __forceinline__ void Store(SmallMatrix<S> a, int rows, int columns) const {
    if (Lane() >= columns) rows = 0;
    ForRows(0, [&](int i) {
      if (i < rows) a(i, Lane()) = entries[i];
    });
  }

  // Every thread makes the reflector for column `k` from row `head` on, with the tail of its vector
  // in `v`. The column's owner also keeps that in place.
  __device__ __forceinline__ Reflector<S> Eliminate(int k, int head, S (&v)[kCapacity]) {
    RealOf<S> largest = 0, squares = 0;
    ForRows(head, [&](int i) { v[i] = Shuffle<kLanes>(entries[i], k); });
    ForRows(head + 1, [&](int i) { largest = Max(largest, AbsMax(v[i])); });
    const RealOf<S> scale = ReflectorScale(v[head], largest);
    ForRows(head + 1, [&](int i) { squares += AbsSquared(v[i] * scale); });
    const Reflector<S> reflector = ReflectorFromSums(v[head], largest, squares);
    ForRows(head + 1, [&](int i) { v[i] = reflector.VectorEntry(v[i]); });
    if (Lane() == k) ForRows(head + 1, [&](int i) { entries[i] = v[i]; });
    return reflector;
  }

  // `sum` plus v^H times this column, over the rows from `first` on.
  __device__ __forceinline__ S Dot(S sum, int first, const S (&v)[kCapacity]) const {
    ForRows(first, [&](int i) { sum = PlusProduct(sum, Conj(v[i]), entries[i]); });
    return sum;
  }

  __device__ __forceinline__ void Subtract(int first, const S (&v)[kCapacity], S weight) {
    ForRows(first, [&](int i) { entries[i] = MinusProduct(entries[i], v[i], weight); });
  }
};

template <int kCapacity, class S>
__device__ __forceinline__ void ColumnFactor(SmallMatrix<S> a, int m, int n, S* tau,
                                             RealOf<S>* diagonal) {
  Column<S, kCapacity> column;
  column.Load(a, m, n);
  JK_UNROLL
  for (int k = 0; k < kCapacity; ++k) {
    if (k >= Min(m, n)) break;
    S v[kCapacity];
    const Reflector<S> reflector = column.Eliminate(k, k, v);
    if (column.Lane() == k) {
      tau[k] = reflector.tau;
      diagonal[k] = reflector.beta;
    } else if (column.Lane() > k) {
      const S weight = Conj(reflector.tau) * column.Dot(column.entries[k], k + 1, v);
      column.entries[k] = column.entries[k] - weight;
      column.Subtract(k + 1, v, weight);
    }
  }
  column.Store(a, m, n);
}

template <int kCapacity, class S>
__device__ __forceinline__ void ColumnTridiagonalize(SmallMatrix<S> a, int n, S* tau,
                                                     Band<RealOf<S>>* band) {
  using R = RealOf<S>;
  constexpr int kLanes = kColumnLanes<kCapacity>;
  Column<S, kCapacity> column;
  column.Load(a, n, n);
  JK_UNROLL
  for (int k = 0; k + 1 < kCapacity; ++k) {
    if (k + 1 >= n) break;
    S v[kCapacity];
    const Reflector<S> reflector = column.Eliminate(k, k + 1, v);
    if (column.Lane() == k) {
      tau[k] = reflector.tau;
      band[k].coupling = reflector.beta;
    }
    const bool trailing = column.Lane() > k;
    v[k + 1] = FromParts<S>(1);
    S own{};  // Not from row k: the two triangles round differently.
    column.ForRows(k + 1, [&](int i) { own = Select(column.Lane() == i, v[i], own); });
    const S product = trailing ? reflector.tau * Conj(column.Dot(S{}, k + 1, v)) : S{};
    const R overlap = GroupReduce<kLanes>(Re(Conj(product) * own * reflector.tau),
                                          [](R x, R y) { return x + y; });
    const S w = product - own * (overlap / 2);
    column.Subtract(k + 1, v, Conj(w));
    column.ForRows(k + 1, [&](int i) { v[i] = Shuffle<kLanes>(w, i); });
    column.Subtract(k + 1, v, Conj(own));
  }
  column.Store(a, n, n);
  if (const int j = column.Lane(); j < n) band[j].diagonal = Re(a(j, j));
}

template <int kCapacity, class S>
__device__ __forceinline__ void ColumnFormProduct(SmallMatrix<S> a, int rows, int columns,
                                                  const S* tau, int count) {
  Column<S, kCapacity> column;
  column.Load(a, rows, count);
  if (column.Lane() >= count) {
    column.ForRows(0, [&](int i) { column.entries[i] = FromParts<S>(i == column.Lane()); });
  }
  JK_UNROLL
  for (int k = kCapacity - 1; k >= 0; --k) {
    if (k >= count) continue;
    S v[kCapacity];
    column.ForRows(k + 1,
                   [&](int i) { v[i] = Shuffle<kColumnLanes<kCapacity>>(column.entries[i], k); });
    // So far, row k and column k are those of the identity.
    if (column.Lane() < k) continue;
    const S one = FromParts<S>(column.Lane() == k);
    if (column.Lane() == k) column.ForRows(k + 1, [&](int i) { column.entries[i] = S{}; });
    const S weight = tau[k] * column.Dot(one, k + 1, v);
    column.entries[k] = one - weight;
    column.Subtract(k + 1, v, weight);
  }
  column.Store(a, rows, columns);
}

template <int kCapacity, class S>
__device__ __forceinline__ void FormProduct(const Crew& crew, SmallMatrix<S> a, int rows,
                                            int columns, const S* tau, int count) {
  if constexpr (kCapacity > 0) {
    ColumnFormProduct<kCapacity>(a, rows, columns, tau, count);
  } else {
    CrewFormProduct(crew, a, rows, columns, tau, count);
  }
}

}  // namespace jaxkernels
