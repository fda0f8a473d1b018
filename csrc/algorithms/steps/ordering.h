// Sorting the values of each lane, and the columns that belong to them.
#pragma once

#include "algorithms/core/team.h"

namespace jaxkernels::inline JK_ISA {

// A whole number for each lane, for indexing.
template <class V>
struct LaneIntegers {
  int at[kWidthOf<V>];
};

// Both arrays have n entries.
template <class V>
struct Ordering {
  int n;
  V* row;
  LaneIntegers<V>* ranks;

  // Sorts the values, and remembers how.
  template <class Team>
  JK_OUTLINE void Sort(const Team& team, V* values, bool descending) const {
    const V one = Splat<V>(1), sign = descending ? -one : one;
    ForEach(team, 0, n, [&](int j) JK_LAMBDA {
      const V key = values[j] * sign;
      V rank{};
      for (int i = 0; i < j; ++i) rank += Select(values[i] * sign <= key, one, V{});
      for (int i = j + 1; i < n; ++i) rank += Select(values[i] * sign < key, one, V{});
      For(0, Fixed<kWidthOf<V>>{},
          [&](int lane) JK_LAMBDA { ranks[j].at[lane] = static_cast<int>(LaneAt(rank, lane)); });
    });
    PermuteColumns(team, {values, 0}, 1);
  }

  // Moves the columns as the values moved. It also makes zeros positive, since an identity
  // rotation made for a neighbour's sake can change their sign.
  template <class Team>
  JK_OUTLINE void PermuteColumns(const Team& team, Matrix<V> z, int rows) const {
    const Ordering self = *this;
    for (int i = 0; i < rows; ++i) {
      ForEach(team, 0, self.n, [&](int j) JK_LAMBDA { self.row[j] = z(i, j) + V{}; });
      ForEach(team, 0, self.n, [&](int j) JK_LAMBDA {
        For(0, Fixed<kWidthOf<V>>{}, [&](int lane) JK_LAMBDA {
          LaneAt(z(i, self.ranks[j].at[lane]), lane) = LaneAt(self.row[j], lane);
        });
      });
    }
  }
};

}  // namespace jaxkernels::inline JK_ISA
