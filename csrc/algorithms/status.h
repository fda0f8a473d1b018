// The status of one matrix: 0 if good, k > 0 for its first bad pivot, or one of these.
#pragma once

#include "algorithms/lane.h"

namespace jaxkernels::inline JK_ISA {

inline constexpr int kStatusNonFinite = -1;
inline constexpr int kStatusUnconverged = -2;

// Records that pivot `index`, counted from 0, is bad, unless an earlier one was.
template <class V>
JK_INLINE void NoteBadPivot(V& status, Mask<V> bad, int index) {
  status = Select(bad & (status == V{}), Splat<V>(index + 1), status);
}

// `probe` is a sum of ZeroIfFinite over the input.
template <class V>
JK_INLINE V WithInputStatus(V status, V probe) {
  return Select(probe == V{}, status, Splat<V>(kStatusNonFinite));
}

}  // namespace jaxkernels::inline JK_ISA
