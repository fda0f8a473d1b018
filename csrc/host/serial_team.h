// The team (see algorithms/matrix_functions/plan.h) that is one thread, less its product.
#pragma once

#include "algorithms/matrix_functions/plan.h"

namespace jaxkernels::inline JK_ISA {

template <class V>
struct SerialTeam {
  template <class Body>
  JK_INLINE void ForEach(int count, Body&& body) const {
    for (int i = 0; i < count; ++i) body(i);
  }

  template <class Body>
  JK_INLINE void ForEach(int rows, int columns, Body&& body) const {
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) body(i, j);
    }
  }

  template <class Size>
  JK_INLINE V Largest(int count, Size&& size) const {
    V largest{};
    for (int i = 0; i < count; ++i) largest = Max(largest, InfinityForNaN(size(i)));
    return largest;
  }

  JK_INLINE bool Any(Mask<V> mask) const { return LaneOps<V>::Any(mask); }
};

}  // namespace jaxkernels::inline JK_ISA
