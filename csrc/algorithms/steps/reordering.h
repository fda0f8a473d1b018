// Reordering a Schur form, generalised or not, by direct swaps of neighbouring diagonal blocks
// (Bai and Demmel; Kagstrom). Its matrices are as Normalize leaves them.
#pragma once

#include "algorithms/steps/pencil.h"

namespace jaxkernels::inline JK_ISA {

namespace reordering {

// A swap fails if it would drop an entry above this many times the matrix's noise.
inline constexpr double kMostResidual = 20;

// Neighbouring blocks, of orders `upper` and `lower`, from index k.
struct Swap {
  int k, upper, lower;

  JK_INLINE int Order() const { return upper + lower; }
};

template <class T>
inline constexpr int kLargestBlock = kIsComplex<T> ? 1 : 2;

// The power of two that brings the two blocks and their coupling to about 1.
template <class T>
JK_INLINE RealOf<T> ScaleOf(Matrix<T> a, Swap swap) {
  RealOf<T> largest{};
  JK_ROLLED
  for (int i = 0; i < swap.Order(); ++i) {
    JK_ROLLED
    for (int j = 0; j < swap.Order(); ++j)
      largest = Max(largest, AbsMax(a(swap.k + i, swap.k + j)));
  }
  return UnitScale(largest);
}

// Elimination with partial pivoting. Column `size` holds the right-hand side, and then the
// solution.
template <class T>
JK_INLINE void SolveSmallSystem(Matrix<T> m, int size) {
  using V = RealOf<T>;
  const V epsilon = Splat<V>(Limits<ScalarOf<T>>::kEpsilon), least = epsilon * epsilon;
  JK_ROLLED
  for (int k = 0; k < size; ++k) {
    JK_ROLLED
    for (int i = k + 1; i < size; ++i) {
      const Mask<V> larger = Abs1(m(i, k)) > Abs1(m(k, k));
      if (!Any<V>(larger)) continue;
      JK_ROLLED
      for (int j = k; j <= size; ++j) SwapWhere(larger, m(k, j), m(i, j));
    }
    m(k, k) = Select(Abs1(m(k, k)) < least, FromParts<T>(least), m(k, k));
    JK_ROLLED
    for (int i = k + 1; i < size; ++i) {
      const T factor = Divisor<T>(m(k, k)).Divide(m(i, k));
      JK_ROLLED
      for (int j = k + 1; j <= size; ++j) m(i, j) = MinusProduct(m(i, j), factor, m(k, j));
    }
  }
  JK_ROLLED
  for (int i = size - 1; i >= 0; --i) {
    T rest = m(i, size);
    JK_ROLLED
    for (int j = i + 1; j < size; ++j) rest = MinusProduct(rest, m(i, j), m(j, size));
    m(i, size) = Divisor<T>(m(i, i)).Divide(rest);
  }
}

// The columns [r; I] span the lower block's right subspace if s11 r - l s22 = -s12, and the same
// holds for t. Without t, l is r.
template <class T>
JK_INLINE void FindSubspace(const Pencil<T>& p, Swap swap, Matrix<T> basis) {
  constexpr int kMost = 2 * kLargestBlock<T> * kLargestBlock<T>;
  const int upper = swap.upper, lower = swap.lower, count = upper * lower;
  const int size = p.has_t ? 2 * count : count, first_of_l = size - count;
  T entries[kMost * (kMost + 1)];
  const Matrix<T> m{entries, size + 1};
  JK_ROLLED
  for (int i = 0; i < size * (size + 1); ++i) entries[i] = T{};
  JK_ROLLED
  for (int first = 0; first < size; first += count) {
    const Matrix<T> whole = first ? p.t : p.s, a = whole.From(swap.k, swap.k);
    const RealOf<T> scale = ScaleOf(whole, swap);
    JK_ROLLED
    for (int entry = 0; entry < count; ++entry) {
      const int i = entry / lower, j = entry % lower;
      const Matrix<T> row = m.From(first + entry, 0);
      JK_ROLLED
      for (int h = 0; h < upper; ++h) row[h * lower + j] = a(i, h) * scale;
      JK_ROLLED
      for (int h = 0; h < lower; ++h) {
        T& weight = row[first_of_l + i * lower + h];
        weight = weight - a(upper + h, upper + j) * scale;
      }
      row[size] = -a(i, upper + j) * scale;
    }
  }
  SolveSmallSystem(m, size);
  JK_ROLLED
  for (int entry = 0; entry < swap.Order() * lower; ++entry) {
    const int i = entry / lower, j = entry % lower;
    basis(i, j) = i < upper ? m(entry, size) : FromParts<T>(Splat<RealOf<T>>(i - upper == j));
  }
}

// Rotates rows to compress the leading columns of s and t, which share a range, into the leading
// rows. Pivoting among them all serves zero and infinite eigenvalues alike.
template <class Team, class T, class V = RealOf<T>>
JK_INLINE void CompressRows(const Team& team, const Pencil<T>& p, Swap swap, Mask<V> active) {
  const int k = swap.k, order = swap.Order();
  const V s_scale = ScaleOf(p.s, swap), t_scale = ScaleOf(p.t, swap);
  JK_ROLLED
  for (int j = 0; j < swap.lower; ++j) {
    T pivot[2 * kLargestBlock<T>] = {};
    V largest{};
    JK_ROLLED
    for (int candidate = 0; candidate < 2 * swap.lower; ++candidate) {
      const Matrix<T> column = (candidate % 2 ? p.s : p.t).From(k, k).Column(candidate / 2);
      V size{};
      JK_ROLLED
      for (int i = j; i < order; ++i) size += Abs1(column[i]);
      size *= candidate % 2 ? s_scale : t_scale;
      JK_ROLLED
      for (int i = j; i < order; ++i) pivot[i] = Select(size > largest, column[i], pivot[i]);
      largest = Max(size, largest);
    }
    JK_ROLLED
    for (int i = order - 2; i >= j; --i) {
      const Givens<T> g = GivensAlong(active, pivot[i], pivot[i + 1]);
      g.Conjugate().Apply(pivot[i], pivot[i + 1]);
      p.RotateRows(team, k + i, g, k, k);
    }
  }
}

// Returns the lanes in which the swap was not backward stable.
template <class Team, class T, class V>
JK_INLINE Mask<V> SwapBlocks(const Team& team, const Pencil<T>& p, Swap swap, Mask<V> active,
                             V s_noise, V t_noise) {
  const int k = swap.k, end = k + swap.Order(), split = k + swap.lower;
  const T old_first = p.s(k, k), old_last = p.s(end - 1, end - 1);
  T entries[2 * kLargestBlock<T> * kLargestBlock<T>];
  const Matrix<T> basis{entries, swap.lower};
  FindSubspace(p, swap, basis);
  JK_ROLLED
  for (int j = 0; j < swap.lower; ++j) {
    JK_ROLLED
    for (int i = j + swap.upper - 1; i >= j; --i) {
      const Givens<T> g = GivensAlong(active, basis(i, j), basis(i + 1, j));
      JK_ROLLED
      for (int h = j; h < swap.lower; ++h) g.Conjugate().Apply(basis(i, h), basis(i + 1, h));
      p.RotateColumns(team, k + i, g, end, end);
      if (!p.has_t) p.RotateRows(team, k + i, g, k, k);
    }
  }
  if (p.has_t) CompressRows(team, p, swap, active);

  Mask<V> small = V{} == V{};
  const auto for_each_dropped = [&](auto&& body) JK_LAMBDA {
    JK_ROLLED
    for (int entry = 0; entry < swap.upper * swap.lower; ++entry) {
      const int i = split + entry / swap.lower, j = k + entry % swap.lower;
      body(p.s(i, j), s_noise);
      if (p.has_t) body(p.t(i, j), t_noise);
    }
  };
  for_each_dropped([&](T& x, V noise)
                       JK_LAMBDA { small = small & (Abs1(x) <= noise * Splat<V>(kMostResidual)); });
  Once(team, [&]() JK_LAMBDA {
    for_each_dropped([&](T& x, V) JK_LAMBDA { x = Select(active, T{}, x); });
    if (p.has_t) return;
    // A similarity moves a lone eigenvalue unchanged.
    if (swap.lower == 1) p.s(k, k) = Select(active, old_last, p.s(k, k));
    if (swap.upper == 1) p.s(split, split) = Select(active, old_first, p.s(split, split));
  });
  if constexpr (!kIsComplex<T>) {
    JK_ROLLED
    for (int side = 0; side < 2 && p.has_t; ++side) {
      if ((side ? swap.upper : swap.lower) == 1) continue;
      const int i = side ? split : k;
      p.RotateRows(team, i, GivensAlong(active, p.t(i, i), p.t(i + 1, i)), i, i);
      p.Clear(team, active, p.t(i + 1, i));
    }
  }
  return active & !small;
}

}  // namespace reordering

// Clears what a Schur form has no room for. Returns the lanes in which blocks of s overlap.
template <class Team, class T>
JK_OUTLINE Mask<RealOf<T>> KeepSchurForm(const Team& team, const Pencil<T>& p) {
  using V = RealOf<T>;
  ForEachEntry(team, p.n, p.n, [&](int i, int j) JK_LAMBDA {
    if (i >= j + reordering::kLargestBlock<T>) p.s(i, j) = T{};
    if (p.has_t && i > j) p.t(i, j) = T{};
  });
  const auto overlaps = [&](int k) JK_LAMBDA {
    return Select(StartsBlock(p.s, p.n, k - 1) & StartsBlock(p.s, p.n, k), Splat<V>(1), V{});
  };
  return Largest(team, 0, p.n, overlaps) > V{};
}

// Moves the eigenvalues whose `chosen` is not zero to the front, and keeps the order within both
// groups. Either of a pair chooses both. Returns `good`, less the lanes in which a swap failed.
template <class Team, class T, class V>
JK_OUTLINE Mask<V> MoveChosenFirst(const Team& team, const Pencil<T>& p, Matrix<V> chosen,
                                   Mask<V> good, V s_noise, V t_noise) {
  constexpr int kLargest = reordering::kLargestBlock<T>;
  const int n = p.n;
  Once(team, [&]() JK_LAMBDA {
    for (int k = 0; k + 1 < n; ++k) {
      const Mask<V> both = StartsBlock(p.s, n, k) & ((chosen[k] != V{}) | (chosen[k + 1] != V{}));
      chosen[k] = Select(both, Splat<V>(1), chosen[k]);
      chosen[k + 1] = Select(both, Splat<V>(1), chosen[k + 1]);
    }
  });
  // Each pass carries a chosen block as far up as it goes. `border` is the lower block's index.
  for (bool moved = true; moved;) {
    moved = false;
    JK_ROLLED
    for (int border = n - 1; border > 0; --border) {
      Mask<V> waiting = good & (chosen[border - 1] == V{}) & (chosen[border] != V{});
      JK_ROLLED
      for (int form = 0; form < kLargest * kLargest && Any<V>(waiting); ++form) {
        const int upper = 1 + form / kLargest, lower = 1 + form % kLargest;
        const Mask<V> above = StartsBlock(p.s, n, border - 2), below = StartsBlock(p.s, n, border);
        const Mask<V> active =
            waiting & (upper == 2 ? above : !above) & (lower == 2 ? below : !below);
        if (!Any<V>(active)) continue;
        const reordering::Swap swap{border - upper, upper, lower};
        good = good & !reordering::SwapBlocks(team, p, swap, active, s_noise, t_noise);
        ForEach(team, 0, swap.Order(), [&](int i) JK_LAMBDA {
          chosen[swap.k + i] = Select(active, Splat<V>(i < lower), chosen[swap.k + i]);
        });
        waiting = waiting & !active;
        moved = true;
      }
    }
  }
  team.Sync();
  return good;
}

}  // namespace jaxkernels::inline JK_ISA
