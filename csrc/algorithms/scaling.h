// Bringing a matrix into the range where the eigenvalue and singular value iterations work.
#pragma once

#include "algorithms/reflector.h"
#include "algorithms/status.h"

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
template <bool kLowerOnly, class T, class Rows, class Columns>
JK_INLINE Scaling<RealOf<T>> ScaleToWorkingRange(Matrix<T> a, Rows rows, Columns columns) {
  using V = RealOf<T>;
  const auto for_row = [&](int i, auto&& body) JK_LAMBDA {
    if constexpr (kLowerOnly && !kIsFixed<Columns>) {
      For(0, i + 1, body);
    } else {
      For(0, columns, [&](int j) JK_LAMBDA {
        if (!kLowerOnly || j <= i) body(j);
      });
    }
  };
  V largest{};
  Mask<V> finite = V{} == V{};
  For(0, rows, [&](int i) JK_LAMBDA {
    for_row(i, [&](int j) JK_LAMBDA {
      largest = Max(largest, AbsMax(a(i, j)));
      finite = finite & (ZeroIfFinite(a(i, j)) == V{});
    });
  });
  const V unit = WorkingUnit(largest), scale = InversePowerOfTwo(unit);
  For(0, rows, [&](int i) JK_LAMBDA {
    for_row(i, [&](int j) JK_LAMBDA { a(i, j) = Select(finite, a(i, j) * scale, T{}); });
  });
  return {unit, finite};
}

// Fills the members whose status is not 0 with NaN.
template <class T, class Rows, class Columns>
JK_INLINE void FillFailed(Matrix<T> a, Rows rows, Columns columns, RealOf<T> status) {
  const Mask<RealOf<T>> failed = status != RealOf<T>{};
  if (!Any<RealOf<T>>(failed)) return;
  For(0, rows, [&](int i) JK_LAMBDA {
    For(0, columns, [&](int j) JK_LAMBDA { a(i, j) = Select(failed, AllNaN<T>(), a(i, j)); });
  });
}

}  // namespace jaxkernels::inline JK_ISA
