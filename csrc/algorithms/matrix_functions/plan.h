// What the matrix functions have in common. Each is a plan, which lays out a work array and fills
// in its result there:
//   Operands(), Operand(index), Result()  where the driver puts and finds the matrices;
//   Elements()                            the length of the work array;
//   Run(team, work).
// A team is whoever shares the work on a member: one Host thread, or several CUDA threads. It may
// serve several members in step, so control flow depends on data only through Any. It offers:
//   ForEach(count, body(i)), ForEach(rows, columns, body(i, j))   in any order, then a barrier;
//   Largest(count, size(i))                 for sizes of at least 0, with NaN counting as infinity;
//   Any(mask)                               over all the members that are in step;
//   Subtract(c, a, b, rows, n)              C -= A B, for B of n by n.
#pragma once

#include "algorithms/matrix.h"

namespace jaxkernels::inline JK_ISA {

// A matrix within the work array.
struct Region {
  int rows, columns;
  ptrdiff_t offset = 0;

  // The padding keeps a column from falling into a few cache sets.
  JK_INLINE ptrdiff_t Stride() const { return columns % 16 == 0 ? columns + 2 : columns; }
  JK_INLINE ptrdiff_t Size() const { return rows * Stride(); }
  JK_INLINE ptrdiff_t End() const { return offset + Size(); }
  // The region of the same shape that lies `count` places further on.
  JK_INLINE Region Next(int count = 1) const { return {rows, columns, offset + count * Size()}; }

  template <class T>
  JK_INLINE Matrix<T> In(T* work) const {
    return {work + offset, Stride()};
  }
};

template <class V>
JK_INLINE Mask<V> IsFiniteSize(V size) {
  return size < Infinity<V>();
}

template <class V>
JK_INLINE V InfinityForNaN(V size) {
  return Min(size, Infinity<V>());
}

// The largest part of any entry, or infinity if one is not finite.
template <class Team, class T>
JK_INLINE RealOf<T> LargestEntry(const Team& team, Matrix<T> a, int rows, int columns) {
  return team.Largest(rows, [&](int i) JK_LAMBDA {
    RealOf<T> largest{}, probe{};
    for (int j = 0; j < columns; ++j) {
      largest = Max(largest, AbsMax(a(i, j)));
      probe += ZeroIfFinite(a(i, j));
    }
    return largest + probe;
  });
}

template <class Team, class T>
JK_INLINE void NaNUnless(const Team& team, Mask<RealOf<T>> good, Matrix<T> a, int rows,
                         int columns) {
  if (!team.Any(!good)) return;
  team.ForEach(rows, columns,
               [&](int i, int j) JK_LAMBDA { a(i, j) = Select(good, a(i, j), AllNaN<T>()); });
}

}  // namespace jaxkernels::inline JK_ISA
