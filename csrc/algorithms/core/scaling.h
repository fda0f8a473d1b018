// Bringing a matrix into the range where the eigenvalue and singular value iterations work.
#pragma once

#include "algorithms/core/status.h"

namespace jaxkernels::inline JK_ISA {

// The power of two to divide by, for a matrix whose largest part is `largest`. That becomes about
// 2^24, or at least 1: fourth powers cannot overflow, and small entries have room to multiply.
template <class V>
JK_INLINE V WorkingUnit(V largest) {
  return PowerOfTwoBelow(largest * Splat<V>(0x1p-24));
}

template <class V>
struct Scaling {
  V unit;  // Multiply the values by this to undo the scaling.
  Mask<V> finite;

  JK_INLINE V Status(Mask<V> unconverged) const {
    return Select(finite, Select(unconverged, Splat<V>(kStatusUnconverged), V{}),
                  Splat<V>(kStatusNonFinite));
  }
};

// Divides a matrix, or its lower triangle, by its WorkingUnit. A member that is not finite becomes
// zero, so that no iteration waits for it.
template <bool kLowerOnly, class Team, class T, class Rows, class Columns>
JK_INLINE Scaling<RealOf<T>> ScaleToWorkingRange(const Team& team, Matrix<T> a, Rows rows,
                                                 Columns columns) {
  using V = RealOf<T>;
  const auto share_entries = [&](auto&& body) JK_LAMBDA {
    if constexpr (kLowerOnly && !kIsFixed<Columns>) {
      Share(team, 0, rows,
            [&](int i) JK_LAMBDA { For(0, i + 1, [&](int j) JK_LAMBDA { body(i, j); }); });
    } else {
      ShareEntries(team, rows, columns, [&](int i, int j) JK_LAMBDA {
        if (!kLowerOnly || j <= i) body(i, j);
      });
    }
  };
  V largest{};
  Mask<V> finite = V{} == V{};
  share_entries([&](int i, int j) JK_LAMBDA {
    largest = Max(largest, AbsMax(a(i, j)));
    finite = finite & (ZeroIfFinite(a(i, j)) == V{});
  });
  if constexpr (!Team::kAlone) {
    largest = team.Reduce(finite ? largest : Infinity<V>(), Larger{});
    finite = IsFiniteSize(largest);
  }
  const V unit = WorkingUnit(largest), scale = InversePowerOfTwo(unit);
  share_entries([&](int i, int j) JK_LAMBDA { a(i, j) = Select(finite, a(i, j) * scale, T{}); });
  team.Sync();
  return {unit, finite};
}

}  // namespace jaxkernels::inline JK_ISA
