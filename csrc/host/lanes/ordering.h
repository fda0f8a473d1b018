// Sorting the values of each lane, and the columns that belong to them.
#pragma once

#include "algorithms/matrix.h"
#include "host/scratch.h"

namespace jaxkernels::inline JK_ISA {

template <class V>
class Ordering {
 public:
  explicit Ordering(int n) : n_(n), row_(n), ranks_(n * kWidth) {}

  // Sorts the values, and remembers how.
  JK_OUTLINE void Sort(V* values, bool descending) {
    const V one = Splat<V>(1), sign = descending ? -one : one;
    for (int j = 0; j < n_; ++j) {
      const V key = values[j] * sign;
      V rank{};
      for (int i = 0; i < j; ++i) {
        const V precedes = Select(key < values[i] * sign, one, V{});
        row_[i] += precedes;
        rank += one - precedes;
      }
      row_[j] = rank;
    }
    for (int j = 0; j < n_ * kWidth; ++j) ranks_[j] = static_cast<int>(Scalars(row_.data())[j]);
    PermuteColumns({values, 0}, 1);
  }

  // Moves the columns as the values moved. It also makes zeros positive, since an identity
  // rotation made for a neighbour's sake can change their sign.
  JK_OUTLINE void PermuteColumns(Matrix<V> z, int rows) {
    const int n = n_;
    const ptrdiff_t stride = z.column_stride * kWidth;
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < n; ++j) row_[j] = z(i, j) + V{};
      LaneScalar<V>* const to = Scalars(&z(i, 0));
      const LaneScalar<V>* const from = Scalars(row_.data());
      for (int j = 0; j < n * kWidth; j += kWidth) {
        For(0, Fixed<kWidth>{},
            [&](int lane) JK_LAMBDA { to[ranks_[j + lane] * stride + lane] = from[j + lane]; });
      }
    }
  }

 private:
  static constexpr int kWidth = kWidthOf<V>;
  static JK_INLINE LaneScalar<V>* Scalars(V* lanes) { return &LaneAt(*lanes, 0); }

  int n_;
  Scratch<V> row_;
  Scratch<int> ranks_;
};

}  // namespace jaxkernels::inline JK_ISA
