// The QR steps of householder.h for matrices of up to kCapacity rows and columns, unrolled. Each
// of a team's kColumnLanes threads keeps one column in registers, padded with zeros.
#pragma once

#include "cuda/tuned/householder.h"

namespace jaxkernels::tuned {

template <int kCapacity>
inline constexpr int kColumnLanes = std::bit_ceil(unsigned{kCapacity});

// Returns body(Fixed<capacity>{}), with 0 where working in shared memory is faster.
template <class S, class Body>
bool WithColumnCapacity(int rows, int columns, Body&& body) {
  const int side = std::max(rows, columns);
  if (!kIsComplex<S> && tuning::QrKeepsColumns(side, std::min(rows, columns), sizeof(S))) {
    if constexpr (std::is_same_v<S, float>) return WithCapacity<8, 12, 16, 24, 32>(side, body);
    if constexpr (std::is_same_v<S, double>) return WithCapacity<8, 12, 16>(side, body);
  }
  return body(Fixed<0>{});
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

  __device__ __forceinline__ void Load(Matrix<S> a, int rows, int columns) {
    if (Lane() >= columns) rows = 0;
    ForRows(0, [&](int i) { entries[i] = i < rows ? a(i, Lane()) : S{}; });
  }
  __device__ __forceinline__ void Store(Matrix<S> a, int rows, int columns) const {
    if (Lane() >= columns) rows = 0;
    ForRows(0, [&](int i) {
      if (i < rows) a(i, Lane()) = entries[i];
    });
  }

  // Every thread makes the reflector for column `k`, with the tail of its vector
  // in `v`. The column's owner also keeps that in place.
  __device__ __forceinline__ Reflector<S> Eliminate(int k, S (&v)[kCapacity]) {
    RealOf<S> largest = 0, squares = 0;
    ForRows(k, [&](int i) { v[i] = Shuffle<kLanes>(entries[i], k); });
    ForRows(k + 1, [&](int i) { largest = Max(largest, AbsMax(v[i])); });
    const RealOf<S> scale = ReflectorScale(v[k], largest);
    ForRows(k + 1, [&](int i) { squares += AbsSquared(v[i] * scale); });
    const Reflector<S> reflector = ReflectorFromSums(v[k], largest, squares);
    ForRows(k + 1, [&](int i) { v[i] = reflector.VectorEntry(v[i]); });
    if (Lane() == k) ForRows(k + 1, [&](int i) { entries[i] = v[i]; });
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
__device__ __forceinline__ void ColumnFactor(Matrix<S> a, int m, int n, S* tau,
                                             RealOf<S>* diagonal) {
  Column<S, kCapacity> column;
  column.Load(a, m, n);
  JK_UNROLL
  for (int k = 0; k < kCapacity; ++k) {
    if (k >= Min(m, n)) break;
    S v[kCapacity];
    const Reflector<S> reflector = column.Eliminate(k, v);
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
__device__ __forceinline__ void ColumnFormProduct(Matrix<S> a, int rows, int columns, const S* tau,
                                                  int count) {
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

}  // namespace jaxkernels::tuned
