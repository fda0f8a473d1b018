// The operation of jaxkernels_ldl.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"
#include "algorithms/steps/elimination.h"
#include "algorithms/steps/pivoting.h"

namespace jaxkernels::inline JK_ISA {

// Bunch and Kaufman's pivoting. All lanes step through every column: one that has taken a 2 by 2
// pivot rests at the second. Both triangles are kept, so that an exchange is of rows and of
// columns.
template <class T>
class LdlOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit LdlOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        lower_(plan.Flag("lower")),
        hermitian_(plan.Flag("hermitian")),
        a_(plan.Result(0, plan.Operand(0))),
        d_(plan.ResultInPlace(1)),
        order_(plan.template Result<V>(2)),
        exchanges_(plan.template Scratch<V>(1, n_)) {
    plan.Expect((40.0 + n_) * n_ * n_, n_);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    // The upper factor is the lower one of the reversed matrix.
    const Matrix<T> a = lower_ ? work(a_) : work(a_).Reversed(n);
    const Matrix<T> d = lower_ ? work(d_) : work(d_).Reversed(n);
    const Matrix<V> order = (lower_ ? work(order_) : work(order_).ColumnsReversed(n)).Transposed();
    const Matrix<V> exchanges = work(exchanges_);
    ForEach(team, 0, n, [&](int i) JK_LAMBDA {
      order(i, 0) = Splat<V>(lower_ ? i : n - 1 - i);
      exchanges[i] = Splat<V>(i);
      Put(a, i, i, a(i, i));
      for (int j = 0; j < i; ++j) a(j, i) = Mirror(a(i, j));
    });
    ShareEntries(team, n, n, [&](int i, int j) JK_LAMBDA { d(i, j) = T{}; });
    const Mask<V> finite = ProbeFinite(team, a, n, n) == V{};
    Mask<V> rests = V{} != V{};
    for (int k = 0; k < n; ++k) {
      const Pivot pivot = ChoosePivot(a, k, rests);
      team.Sync();
      JK_ROLLED
      for (int row = k; row < Min(k + 2, n); ++row) {
        const Mask<V> moves = row == k ? pivot.moves_first : pivot.pair;
        if (!Any<V>(moves)) continue;
        const V other = Select(moves, pivot.row, Splat<V>(row));
        if (team.Rank() == 0) {
          exchanges[row] = Select(moves, other, exchanges[row]);
          SwapRows(order, row, other, row + 1, n, 1);
        }
        ExchangeRows(team, a, row, other, n);
        ExchangeRows(team, a.From(k, 0).Transposed(), row, other, n - k);
      }
      Eliminate(team, a, d, k, pivot.pair, rests);
      rests = pivot.pair;
    }
    ForEach(team, 0, n, [&](int i) JK_LAMBDA {
      a(i, i) = FromParts<T>(Splat<V>(1));
      for (int j = i + 1; j < n; ++j) a(i, j) = T{};
    });
    for (int row = n - 2; row >= 0; --row) ExchangeRows(team, a, row, exchanges[row], n);
    NaNUnless(team, finite, a, n, n);
    NaNUnless(team, finite, d, n, n);
  }

 private:
  struct Pivot {
    V row;  // It moves to the first place of a 1 by 1 pivot, or to the second of a pair.
    Mask<V> moves_first, pair;
  };

  JK_INLINE T Mirror(T x) const { return hermitian_ ? Conj(x) : x; }

  JK_INLINE void Put(Matrix<T> a, int i, int j, T x) const {
    a(j, i) = Mirror(x);
    a(i, j) = hermitian_ && i == j ? FromParts<T>(Re(x)) : x;
  }

  template <class Team>
  JK_OUTLINE void ExchangeRows(const Team& team, Matrix<T> a, int row, V other, int columns) const {
    ShareRuns(team, columns, [&](int j, int count) JK_LAMBDA {
      SwapRows(a.From(0, j), row, other, row + 1, n_, count);
    });
    team.Sync();
  }

  JK_INLINE Pivot ChoosePivot(Matrix<T> a, int k, Mask<V> rests) const {
    const V alpha = Splat<V>(0.6403882032022076);  // (1 + sqrt(17)) / 8 bounds the growth best.
    const V corner = Abs1(a(k, k));
    V in_column{}, row = Splat<V>(k), in_row{}, diagonal{};
    for (int i = k + 1; i < n_; ++i) {
      const V size = Abs1(a(i, k));
      // Of equals LAPACK takes the first, which in a reversed matrix is the last.
      row = Select(lower_ ? size > in_column : size >= in_column, Splat<V>(i), row);
      in_column = Max(size, in_column);
    }
    const Mask<V> small = (corner < alpha * in_column) & !rests;
    if (!Any<V>(small)) return {row, small, small};
    for (int lane = 0; lane < kWidthOf<V>; ++lane) {
      const int i = static_cast<int>(LaneAt(row, lane));
      V largest{}, own = Abs1(a(i, i));
      for (int j = k; j < n_; ++j) largest = j == i ? largest : Max(Abs1(a(i, j)), largest);
      LaneAt(in_row, lane) = LaneAt(largest, lane);
      LaneAt(diagonal, lane) = LaneAt(own, lane);
    }
    // The bound can underflow, and must not admit a zero then.
    const Mask<V> moves =
        small & ((corner < alpha * in_column * (in_column / in_row)) | (corner == V{}));
    const Mask<V> pair = moves & (diagonal < alpha * in_row);
    const Mask<V> single = moves & !pair;
    return {row, single, pair};
  }

  // Leaves the multipliers below the pivot. The rows beside it keep the columns that they replace.
  JK_INLINE void Eliminate(const auto& team, Matrix<T> a, Matrix<T> d, int k, Mask<V> pair,
                           Mask<V> rests) const {
    const int n = n_, next = Min(k + 1, n - 1);
    T first = a(k, k), coupling = a(next, k), second = a(next, next);
    Once(team, [&]() JK_LAMBDA {
      d(k, k) = first;
      if (next > k) Put(d, next, k, Select(pair, coupling, T{}));
    });
    // The coupling is the largest entry of a pair, so dividing by it keeps the rest in range.
    const Divisor<T> by_coupling(coupling), by_mirror(Mirror(coupling));
    T p = by_mirror.Divide(first), q = by_coupling.Divide(second);
    const Divisor<T> by_determinant(p * q - FromParts<T>(Splat<V>(1)));
    ForEach(team, k + 1, n, [&](int i) JK_LAMBDA {
      T x = a(i, k), y = a(i, next);
      T single = Select(Abs1(first) == V{}, T{}, Multiplier(x, first));
      T left = by_determinant.Divide(by_mirror.Divide(x * q - y));
      T right = by_determinant.Divide(by_coupling.Divide(y * p - x));
      T updated = Select(pair | rests, y, y - RoundedProduct(single, Mirror(coupling)));
      a(i, k) = Select(rests, x, Select(pair, i == next ? T{} : left, single));
      Put(a, i, next, updated);
      if (i > next) a(i, next) = Select(pair, right, updated);
    });
    ForEach(team, k + 2, n, [&](int i) JK_LAMBDA {
      T left = Select(rests, T{}, a(i, k)), right = Select(pair, a(i, next), T{});
      for (int j = k + 2; j <= i; ++j) {
        Put(a, i, j, a(i, j) - RoundedProduct(left, a(k, j)) - RoundedProduct(right, a(next, j)));
      }
    });
  }

  int n_;
  bool lower_, hermitian_;
  Array<T> a_;
  Output<T> d_;
  Array<V> order_, exchanges_;
};

}  // namespace jaxkernels::inline JK_ISA
