// Francis's QR iteration, from a Hessenberg matrix in the working range to its Schur form.
#pragma once

#include "algorithms/steps/bulge.h"
#include "algorithms/steps/refined_shift.h"

namespace jaxkernels::inline JK_ISA {
namespace francis {

// Counted in sweeps since a lane last finished an eigenvalue.
inline constexpr int kSweepsBeforeExceptional = 10;
inline constexpr int kMostSweeps = 300;

// Sets negligible subdiagonal entries in rows up to `last` to zero, and finds what remains.
template <class Team, class T>
JK_INLINE Window<T> Deflate(const Team& team, Matrix<T> h, int last) {
  using V = RealOf<T>;
  using Row = LaneIndex<V>;
  ForEach(team, 1, last + 1, [&](int k) JK_LAMBDA {
    DiagonalBlock<T> block = DiagonalBlockAt(h, k - 1);
    h(k, k - 1) = Select(BlockDeflates(block), T{}, block.c);
  });
  const auto coupled = [&](int k) JK_LAMBDA { return Abs1(h(k, k - 1)) != V{}; };
  // A real block of order 2 is finished.
  constexpr int kLeastSpan = kBulgeOrder<T> - 1;
  Window<T> window{};
  window.last = LastWhere<V>(team, kLeastSpan, last + 1, [&](int k) JK_LAMBDA -> Mask<V> {
    return coupled(k) & coupled(k + 1 - kLeastSpan);
  });
  const Row split = LastWhere<V>(team, 1, last, [&](int k) JK_LAMBDA -> Mask<V> {
    return (Splat<Row>(k) < window.last) & !coupled(k);
  });
  window.first = Select(window.last > Row{}, split, Splat<Row>(last + 1));
  if constexpr (kWidthOf<T> == 1) {
    if (window.last > 0) window.corner = DiagonalBlockAt(h, window.last - 1);
  } else {
    for (int k = kLeastSpan; k <= last; ++k) {
      window.corner =
          Select(window.last == Splat<Row>(k), DiagonalBlockAt(h, k - 1), window.corner);
    }
  }
  return window;
}

// The first of start, start + step, ... that is some lane's `row`.
template <class Row>
JK_INLINE int FirstMet(Row row, int start, int step) {
  if constexpr (std::is_integral_v<Row>) {
    return row;
  } else {
    while (!Any<Row>(row == Splat<Row>(start))) start += step;
    return start;
  }
}

// For lanes that have made no progress for a while. Drops subdiagonal entries that are negligible
// beside the whole window, clears the lanes that are `abandoned`, and replaces the corner
// by one whose shifts break the symmetry of matrices such as the cyclic shift.
template <class Team, class T>
JK_OUTLINE void BreakStall(const Team& team, Matrix<T> h, int last, Window<T>& window,
                           Mask<RealOf<T>> stalled, Mask<RealOf<T>> abandoned, RealOf<T> sweeps) {
  using V = RealOf<T>;
  using Row = LaneIndex<V>;
  const auto inside = [&](int k) JK_LAMBDA -> Mask<V> {
    return stalled & (window.first < Splat<Row>(k)) & (Splat<Row>(k) <= window.last);
  };
  const V largest = Largest(team, 1, last + 1, [&](int k) JK_LAMBDA {
    const V diagonal = Max(Abs1(h(k - 1, k - 1)), Abs1(h(k, k)));
    return Select(inside(k), Max(Abs1(h(k, k - 1)), diagonal), V{});
  });
  const V reach = Sum(team, 1, last + 1, [&](int k) JK_LAMBDA {
    return Select(inside(k) & (Splat<Row>(k + 1) >= window.last), Abs1(h(k, k - 1)), V{});
  });
  // Just above NegligibleEntry, the bulge is cut short too often for the shifts to work.
  const V negligible =
      Max(largest * StalledTolerance(sweeps), NegligibleEntry<V>() * sweeps * sweeps);
  ForEach(team, 1, last + 1, [&](int k) JK_LAMBDA {
    h(k, k - 1) = Select(inside(k) & (Abs1(h(k, k - 1)) <= negligible), T{}, h(k, k - 1));
  });
  if (Any<V>(abandoned)) {
    ForEachEntry(team, last + 1, last + 1,
                 [&](int i, int j) JK_LAMBDA { h(i, j) = Select(abandoned, T{}, h(i, j)); });
  }
  // A point at distance `reach` from d, in a direction that differs each time.
  const V slope = sweeps * Splat<V>(0.037), radius = reach / (Splat<V>(1) + slope * slope);
  T centre = window.corner.d + FromParts<T>(radius * (Splat<V>(1) - slope * slope));
  T across = FromParts<T>(radius * (slope + slope));
  window.corner = Select(stalled, DiagonalBlock<T>{centre, -across, across, centre}, window.corner);
}

// Replaces the corner of the `slow` lanes by one that has their RefinedShift.
template <class V>
JK_OUTLINE void RefineCorner(Matrix<V> h, int last, Window<V>& window, Mask<V> slow, V sweeps) {
  using Row = LaneIndex<V>;
  slow = slow & (window.last - window.first >= Splat<Row>(3));
  JK_ROLLED
  for (int k = last; k >= 3 && Any<V>(slow); --k) {
    const Mask<V> here = slow & (window.last == Splat<Row>(k));
    if (!Any<V>(here)) continue;
    const ShiftPair<V> shift = RefinedShift(TrailingBlocksAt(h, k), sweeps);
    const DiagonalBlock<V> corner{shift.re, -shift.im_squared, Splat<V>(1), shift.re};
    window.corner = Select(here, corner, window.corner);
    slow = slow & !here;
  }
}

// Splits the 2 by 2 blocks that have real eigenvalues, and puts the others in standard form.
template <class Team, class V>
JK_OUTLINE void StandardizeBlocks(const Team& team, SchurFactors<V> factors) {
  const Matrix<V> t = factors.t, z = factors.z;
  const int n = factors.n, vector_rows = factors.parts == SchurParts::kFormAndVectors ? n : 0;
  for (int k = 0; k + 1 < n; ++k) {
    if (!Any<V>(t(k + 1, k) != V{})) continue;
    DiagonalBlock<V> block = DiagonalBlockAt(t, k);
    Rotation<V> rotation = StandardizeBlock(block);
    if (factors.parts != SchurParts::kDiagonalBlocks) {
      Share(team, k + 2, n, [&](int j) JK_LAMBDA { rotation.Apply(t(k, j), t(k + 1, j)); });
      Share(team, 0, k, [&](int i) JK_LAMBDA { rotation.Apply(t(i, k), t(i, k + 1)); });
    }
    ShareFromLast(team, 0, vector_rows,
                  [&](int i) JK_LAMBDA { rotation.Apply(z(i, k), z(i, k + 1)); });
    Once(team, [&]() JK_LAMBDA {
      t(k, k) = block.a;
      t(k, k + 1) = block.b;
      t(k + 1, k) = block.c;
      t(k + 1, k + 1) = block.d;
    });
  }
  team.Sync();
}

}  // namespace francis

// Takes t, with contiguous rows, from Hessenberg to Schur form. Returns the lanes that did not
// converge, which are left triangular but meaningless.
template <class Team, class T>
JK_OUTLINE Mask<RealOf<T>> IterateToSchurForm(const Team& team, SchurFactors<T> factors) {
  using V = RealOf<T>;
  using Row = LaneIndex<V>;
  const Matrix<T> h{factors.t.data, factors.t.row_stride};
  const V one = Splat<V>(1), patience = Splat<V>(francis::kSweepsBeforeExceptional);
  Mask<V> unconverged = one == V{};
  Row previous_last{};
  V sweeps{}, next_exceptional{};
  for (int last = factors.n - 1;;) {
    francis::Window<T> window = francis::Deflate(team, h, last);
    const Mask<V> open = window.last > Row{};
    if (!Any<V>(open)) break;
    last = francis::FirstMet(window.last, last, -1);
    const int first = francis::FirstMet(window.first, 0, 1);

    const Mask<V> same = window.last == previous_last;
    previous_last = window.last;
    sweeps = Select(same, sweeps + one, V{});
    next_exceptional = Select(same, next_exceptional, patience);
    const Mask<V> stalled = open & (sweeps == next_exceptional);
    if (const Mask<V> slow = open & (sweeps >= patience); Any<V>(slow)) {
      next_exceptional += Select(stalled, patience, V{});
      unconverged = unconverged | (stalled & (sweeps >= Splat<V>(francis::kMostSweeps)));
      francis::Window<T> changed = window;  // A copy, so that `window` can stay in registers.
      if (Any<V>(stalled)) {
        francis::BreakStall(team, h, last, changed, stalled, unconverged, sweeps);
      }
      if constexpr (!kIsComplex<T>) {
        francis::RefineCorner(h, last, changed, slow & !stalled, sweeps);
      }
      window.corner = changed.corner;
    }
    francis::ChaseBulges(team, factors, window, first, last);
  }
  if constexpr (!kIsComplex<T>) francis::StandardizeBlocks(team, factors);
  return unconverged;
}

}  // namespace jaxkernels::inline JK_ISA
