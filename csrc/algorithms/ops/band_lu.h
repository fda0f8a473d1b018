// The operations of jaxkernels_gbtrf and jaxkernels_gbtrs.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"
#include "algorithms/steps/band.h"
#include "algorithms/steps/elimination.h"
#include "algorithms/steps/pivoting.h"

namespace jaxkernels::inline JK_ISA {

// Partial pivoting, which gives U as many more superdiagonals as L has subdiagonals.
template <class T>
class BandLuOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit BandLuOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        lower_(plan.Size('f') - plan.Size('w')),
        upper_(plan.Size('w') - 1),
        band_(plan.Result(0)),
        pivots_(plan.template Result<V>(1)) {
    plan.Operand(0, band_.FromRow(lower_));
    plan.Expect(n_ * (40.0 + 3.0 * lower_ * upper_), Max<int64_t>(int64_t{lower_} * upper_, 8));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_, lower = lower_, upper = upper_, height = lower + upper + 1;
    const Matrix<T> band = work(band_), a = Unskewed(band, upper);
    ForEachEntry(team, height, n, [&](int r, int j) JK_LAMBDA {
      if (r < lower || !InMatrix(r, j, upper, n)) band(r, j) = T{};
    });
    Mask<V> good = V{} == V{};
    for (int k = 0; k < n; ++k) {
      const Matrix<T> rest = a.From(k, k);
      const int rows = Min(lower + 1, n - k), columns = Min(upper + 1, n - k);
      V largest = Abs1(rest(0, 0)), chosen{};
      for (int i = 1; i < rows; ++i) {
        const V size = Abs1(rest(i, 0));
        chosen = Select(size > largest, Splat<V>(i), chosen);
        largest = Max(size, largest);
      }
      good = good & (largest > V{});
      Once(team, [&]() JK_LAMBDA { work(pivots_)[k] = chosen; });
      if (Any<V>(chosen != V{})) {
        ShareRuns(team, columns, [&](int j, int count) JK_LAMBDA {
          SwapRows(rest.From(0, j), 0, chosen, 1, rows, count);
        });
        team.Sync();
      }
      ForEach(team, 1, rows,
              [&](int i) JK_LAMBDA { rest(i, 0) = Multiplier(rest(i, 0), rest(0, 0)); });
      ForEachEntry(team, rows - 1, columns - 1, [&](int i, int j) JK_LAMBDA {
        rest(i + 1, j + 1) = rest(i + 1, j + 1) - RoundedProduct(rest(i + 1, 0), rest(0, j + 1));
      });
    }
    NaNUnless(team, good & (ProbeFinite(team, band, height, n) == V{}), band, height, n);
  }

 private:
  int n_, lower_, upper_;  // Those count the diagonals of L and U beside the main one.
  Array<T> band_;
  Array<V> pivots_;
};

template <class T>
class BandLuSolveOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit BandLuSolveOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        k_(plan.Size('k')),
        lower_(static_cast<int>(plan.Integer("subdiagonals"))),
        upper_(plan.Size('f') - 1 - lower_),
        transpose_(plan.Flag("transpose")),
        band_(plan.Operand(0)),
        pivots_(plan.template Operand<V>(1)),
        x_(plan.Result(0, plan.Operand(2))) {
    plan.Expect(1.0 * n_ * k_ * (30.0 + 3.0 * lower_ + upper_), BandSolveWidth(n_, k_));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    const Matrix<T> a = Unskewed(work(band_), upper_);
    const V* const pivots = work(pivots_).data;
    ShareRuns(team, k_, [&](int first, int count) JK_LAMBDA {
      const Matrix<T> x = work(x_).From(0, first);
      if (transpose_) SubstituteBand(a.Transposed(), upper_, false, x, n, count);
      for (int step = 0; step + 1 < n; ++step) {
        const int k = transpose_ ? n - 2 - step : step, rows = Min(lower_ + 1, n - k);
        const Matrix<T> l = a.From(k, k), y = x.From(k, 0);
        const V other = Select((pivots[k] > V{}) & (pivots[k] < Splat<V>(rows)), pivots[k], V{});
        const auto subtract = [&](auto&& body)
                                  JK_LAMBDA { ShareEntries(SerialTeam{}, rows - 1, count, body); };
        if (transpose_) {
          subtract([&](int i, int c)
                       JK_LAMBDA { y(0, c) = MinusProduct(y(0, c), l(i + 1, 0), y(i + 1, c)); });
        }
        if (Any<V>(other != V{})) SwapRows(y, 0, other, 1, rows, count);
        if (!transpose_) {
          subtract([&](int i, int c) JK_LAMBDA {
            y(i + 1, c) = MinusProduct(y(i + 1, c), l(i + 1, 0), y(0, c));
          });
        }
      }
      if (!transpose_) SubstituteBand(a.Reversed(n), upper_, false, x.RowsReversed(n), n, count);
    });
  }

 private:
  int n_, k_, lower_, upper_;
  bool transpose_;
  Array<T> band_;
  Array<V> pivots_;
  Array<T> x_;
};

}  // namespace jaxkernels::inline JK_ISA
