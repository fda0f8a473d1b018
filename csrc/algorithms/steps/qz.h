// The QZ algorithm of Moler and Stewart, in rotations, for matrices that Normalize has scaled.
// Each lane works on its own last unreduced block, at its own pace.
#pragma once

#include "algorithms/steps/pencil.h"
#include "algorithms/steps/schur_block.h"

namespace jaxkernels::inline JK_ISA {

namespace qz {

inline constexpr int kMostSweepsEach = 60;
// After this many sweeps without progress, shifts change and deflation is more lenient.
inline constexpr int kPatience = 10;

// After a rotation of rows k and k + 1, makes t triangular again.
template <class Team, class T>
JK_INLINE void RestoreTriangle(const Team& team, const Pencil<T>& p, Mask<RealOf<T>> active, int k,
                               int end_in_s) {
  p.RotateColumns(team, k, GivensAlong(active, p.t(k + 1, k + 1), -p.t(k + 1, k)), end_in_s, k + 2);
  p.Clear(team, active, p.t(k + 1, k));
}

// Each lane's rows [low, high]. Where `high` is 0 it has none.
template <class V>
struct Window {
  V low, high;
  int first, last;  // The least `low` and the greatest `high`.
};

// The last unreduced block of s. Real blocks of order 2 are left to StandardizePencil.
template <class T>
JK_INLINE Window<RealOf<T>> FindWindow(Matrix<T> s, int n) {
  using V = RealOf<T>;
  V low = Splat<V>(n), high{}, start{};
  for (int k = 1; k < n; ++k) {
    const V index = Splat<V>(k);
    start = Select(AbsMax(s(k, k - 1)) == V{}, index, start);
    const Mask<V> wanted = index - start >= Splat<V>(kIsComplex<T> ? 1 : 2);
    low = Select(wanted, start, low);
    high = Select(wanted, index, high);
  }
  int first = n, last = 0;
  for (int lane = 0; lane < kWidthOf<V>; ++lane) {
    first = Min(first, static_cast<int>(LaneAt(low, lane)));
    last = Max(last, static_cast<int>(LaneAt(high, lane)));
  }
  return {low, high, first, last};
}

// Moves the zero at t(from, from) to the end of the window, and splits it off there as an infinite
// eigenvalue. Lanes where `from` is n do nothing.
template <class Team, class T, class V>
JK_INLINE void DeflateInfinite(const Team& team, const Pencil<T>& p, const Window<V>& window,
                               V from) {
  JK_ROLLED
  for (int k = window.first; k <= window.last; ++k) {
    const V index = Splat<V>(k);
    const Mask<V> reached = (index >= from) & (index <= window.high);
    const Mask<V> moves = reached & (index < window.high);
    if (Any<V>(moves)) {
      p.RotateRows(team, k, GivensAlong(moves, p.t(k, k + 1), p.t(k + 1, k + 1)), Max(k - 1, 0), k);
      p.Clear(team, moves, p.t(k + 1, k + 1));
    }
    // The entry to remove is the fill below the subdiagonal, or at the end the subdiagonal itself.
    JK_ROLLED
    for (int row = k; row < k + 2; ++row) {
      const Mask<V> active = (row == k ? reached & !moves : moves) & (index > window.low);
      if (!Any<V>(active)) continue;
      p.RotateColumns(team, k - 1, GivensAlong(active, p.s(row, k), -p.s(row, k - 1)), row + 1, k);
      p.Clear(team, active, p.s(row, k - 1));
    }
  }
}

// The 2 by 2 blocks of s and t at each lane's index `at`, and the entry of s below them.
template <class T>
struct Corner {
  DiagonalBlock<T> s, t;
  T below;

  JK_INLINE Corner(const Pencil<T>& p, const Window<RealOf<T>>& window, RealOf<T> at)
      : s{}, t{}, below{} {
    for (int k = window.first; k < window.last; ++k) {
      const Mask<RealOf<T>> here = at == Splat<RealOf<T>>(k);
      if (!Any<RealOf<T>>(here)) continue;
      s = Select(here, DiagonalBlockAt(p.s, k), s);
      t = Select(here, DiagonalBlockAt(p.t, k), t);
      if (k + 2 < p.n) below = Select(here, p.s(k + 2, k + 1), below);
    }
  }

  // Takes in the row above, so that Divide gives a block of the whole s / t, and not the quotient
  // of the two blocks.
  JK_INLINE void LookAbove(const Pencil<T>& p, const Window<RealOf<T>>& window, RealOf<T> at) {
    for (int k = window.first + 1; k < window.last; ++k) {
      const Mask<RealOf<T>> here = (at == Splat<RealOf<T>>(k)) & (at > window.low);
      if (!Any<RealOf<T>>(here)) continue;
      const T factor = Divisor<T>(p.t(k - 1, k - 1)).Divide(p.s(k, k - 1));
      s.a = Select(here, s.a - factor * p.t(k - 1, k), s.a);
      s.b = Select(here, s.b - factor * p.t(k - 1, k + 1), s.b);
    }
  }

  // Replaces s and `below` by those of s / t, and returns their size.
  JK_INLINE RealOf<T> Divide() {
    const Divisor<T> first(t.a), second(t.d);
    const T a = first.Divide(s.a), c = first.Divide(s.c);
    s = {a, second.Divide(s.b - a * t.b), c, second.Divide(s.d - c * t.b)};
    below = second.Divide(below);
    return Max(Max(AbsMax(s.a), AbsMax(s.b)), Max(AbsMax(s.c), AbsMax(s.d)));
  }
  JK_INLINE DiagonalBlock<T> Times(RealOf<T> scale) const {
    return {s.a * scale, s.b * scale, s.c * scale, s.d * scale};
  }
};

// Each lane's choice of shift. The usual one comes from the last blocks of s and t.
template <class V>
struct Strategy {
  Mask<V> of_quotient;  // From the last block of s / t, as the QR iteration would take it.
  Mask<V> exceptional, unshifted;
};

// The usual shift has stable cycles, so a lane that makes no progress tries the others in turn.
template <class V>
JK_INLINE Strategy<V> ChooseStrategy(V stalled, V& phase) {
  const V cycle = Splat<V>(8 * kPatience);
  phase = Select((stalled == V{}) | (phase == cycle), V{}, phase + Splat<V>(1));
  const auto at = [&](int period) JK_LAMBDA { return phase == Splat<V>(period * kPatience); };
  const auto within = [&](int first, int last) JK_LAMBDA {
    return (phase > Splat<V>(first * kPatience)) & (phase < Splat<V>(last * kPatience));
  };
  Strategy<V> strategy;
  // Long runs without an exceptional shift let it creep up on a defective eigenvalue.
  strategy.exceptional = at(1) | at(2) | at(6);
  strategy.of_quotient = within(2, 5) | at(5);
  // Where t is nearly singular, rounding can blur every shift. Sweeps without one need no accuracy,
  // and quickly part eigenvalues of very different sizes.
  strategy.unshifted = within(5, 6);
  return strategy;
}

// The direction of the first column of the shift polynomial in s / t: of degree 2 if it is real.
template <class T, class V>
JK_INLINE void FirstColumn(const Pencil<T>& p, const Window<V>& window, Strategy<V> strategy,
                           T (&column)[3]) {
  Corner<T> top(p, window, window.low), bottom(p, window, window.high - Splat<V>(1));
  const auto [of_quotient, exceptional, unshifted] = strategy;
  if (Any<V>(of_quotient)) {
    bottom.LookAbove(p, window, Select(of_quotient, window.high - Splat<V>(1), V{}));
  }
  const V top_size = top.Divide(), unit = PowerOfTwoBelow(bottom.Divide());
  const DiagonalBlock<T> last = bottom.Times(InversePowerOfTwo(unit));
  const V reach = Abs1(last.c) + Abs1(last.b) * Splat<V>(0.25);
  if constexpr (kIsComplex<T>) {
    const T odd = last.d + T{reach * Splat<V>(0.75), reach * Splat<V>(0.5)};
    column[0] = top.s.a - Select(exceptional, odd, ShiftOfBlock(last)) * unit;
    column[1] = top.s.c;
    column[2] = T{};
  } else {
    const ShiftPair<V> usual = ShiftOfBlock(last);
    const V scale = UnitScale(Max(top_size, unit)), ratio = unit * scale;
    const V re = Select(exceptional, last.d + reach * Splat<V>(0.75), usual.re) * ratio;
    const V im_squared = Select(exceptional, reach * reach * Splat<V>(0.4375), usual.im_squared);
    const DiagonalBlock<V> m = top.Times(scale);
    column[0] = (m.a - re) * (m.a - re) + im_squared * ratio * ratio + m.b * m.c;
    column[1] = m.c * ((m.a - re) + (m.d - re));
    column[2] = m.c * (top.below * scale);
  }
  column[0] = Select(unshifted, top.s.a, column[0]);
  column[1] = Select(unshifted, top.s.c, column[1]);
  column[2] = Select(unshifted, T{}, column[2]);
}

// Brings in the bulge that `column` makes at the top of the window, and chases it off the bottom.
template <class Team, class T, class V>
JK_INLINE void Sweep(const Team& team, const Pencil<T>& p, const Window<V>& window, Mask<V> wanted,
                     const T (&column)[3]) {
  constexpr int kDepth = kIsComplex<T> ? 1 : 2;
  JK_ROLLED
  for (int k = window.first; k < window.last; ++k) {
    const Mask<V> begun = wanted & (Splat<V>(k) >= window.low), starts = Splat<V>(k) == window.low;
    const int left = Max(k - 1, 0);
    T lower = column[kDepth];
    JK_ROLLED
    for (int row = k + kDepth - 1; row >= k; --row) {
      const Mask<V> active = begun & (Splat<V>(row) < window.high);
      if (!Any<V>(active)) continue;
      T upper = row == k ? column[0] : column[1];
      const Givens<T> g = GivensAlong(active, Select(starts, upper, p.s(row, left)),
                                      Select(starts, lower, p.s(row + 1, left)));
      g.Conjugate().Apply(upper, lower);
      lower = upper;
      p.RotateRows(team, row, g, left, row);
      p.Clear(team, active & !starts, p.s(row + 1, left));
      RestoreTriangle(team, p, active, row, k + kDepth + 2);
    }
  }
}

}  // namespace qz

// Makes t upper triangular, and s upper Hessenberg.
template <class Team, class T>
JK_OUTLINE void ReduceToHessenbergTriangular(const Team& team, const Pencil<T>& p) {
  using V = RealOf<T>;
  JK_ROLLED
  for (int below = 0; below < 2; ++below) {
    const Matrix<T> a = below ? p.s : p.t;
    JK_ROLLED
    for (int j = 0; j < p.n; ++j) {
      JK_ROLLED
      for (int k = p.n - 2; k >= j + below; --k) {
        const Mask<V> active = AbsMax(a(k + 1, j)) != V{};
        if (!Any<V>(active)) continue;
        p.RotateRows(team, k, GivensAlong(active, a(k, j), a(k + 1, j)), below ? j : 0,
                     below ? k : j);
        p.Clear(team, active, a(k + 1, j));
        if (below) qz::RestoreTriangle(team, p, active, k, p.n);
      }
    }
  }
}

// Makes the Hessenberg s triangular, but for blocks of order 2 if it is real. Returns the lanes
// that did not converge.
template <class Team, class T, class V>
JK_OUTLINE Mask<V> IterateQz(const Team& team, const Pencil<T>& p, V s_noise, V t_noise) {
  const V epsilon = Splat<V>(Limits<ScalarOf<T>>::kEpsilon), one = Splat<V>(1);
  const V patience = Splat<V>(qz::kPatience);
  V stalled{}, phase{}, old_low{}, old_high{};
  for (int round = 0;; ++round) {
    // The low floor keeps the small values of a graded pencil. The high one is still backward
    // stable, and lies above the rounding errors that can sustain a cycle.
    const V floor = s_noise * Select(stalled < patience, epsilon,
                                     Min(stalled * Splat<V>(0.25 / qz::kPatience), Splat<V>(4)));
    team.Sync();
    ForEach(team, 0, p.n, [&](int k) JK_LAMBDA {
      p.t(k, k) = Select(Abs1(p.t(k, k)) <= t_noise, T{}, p.t(k, k));
      if (k == 0) return;
      const V beside = epsilon * (Abs1(p.s(k - 1, k - 1)) + Abs1(p.s(k, k)));
      p.s(k, k - 1) = Select(Abs1(p.s(k, k - 1)) <= Max(beside, floor), T{}, p.s(k, k - 1));
    });
    const qz::Window<V> window = qz::FindWindow(p.s, p.n);
    const Mask<V> busy = window.high > V{};
    if (window.last == 0 || round / qz::kMostSweepsEach > p.n) return busy;

    const Mask<V> same = busy & (window.low == old_low) & (window.high == old_high);
    stalled = Select(same, stalled + one, V{});
    old_low = window.low;
    old_high = window.high;

    const V none = Splat<V>(p.n);
    V zero_at = none;
    for (int k = window.first; k <= window.last; ++k) {
      const Mask<V> inside = (Splat<V>(k) >= window.low) & (Splat<V>(k) <= window.high);
      zero_at = Select(inside & (AbsMax(p.t(k, k)) == V{}), Splat<V>(k), zero_at);
    }
    if (Any<V>(zero_at != none)) qz::DeflateInfinite(team, p, window, zero_at);
    T column[3];
    qz::FirstColumn(p, window, qz::ChooseStrategy(stalled, phase), column);
    qz::Sweep(team, p, window, busy & (zero_at == none), column);
  }
}

}  // namespace jaxkernels::inline JK_ISA
