// The operation of jaxkernels_gebal. Its results are its choices, so it makes LAPACK's: the order
// of the search, and Euclidean norms at any scale. The eigensolver's own balancing is cheaper.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"
#include "algorithms/steps/balancing.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class BalanceOperation {
  using V = RealOf<T>;
  using L = Limits<ScalarOf<T>>;

 public:
  constexpr explicit BalanceOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        permute_(plan.Flag("permute")),
        scale_(plan.Flag("scale")),
        a_(plan.Result(0, plan.Operand(0))),
        factors_(plan.template Result<V>(1)),
        origins_(plan.template Result<V>(2)),
        coupled_(plan.template Scratch<V>(1, n_)) {
    plan.Expect(24.0 * n_ * (n_ + 8), n_);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const Matrix<T> a = work(a_);
    const Matrix<V> factors = work(factors_), origins = work(origins_), coupled = work(coupled_);
    ForEach(team, 0, n_, [&](int i) JK_LAMBDA {
      factors[i] = coupled[i] = Splat<V>(1);
      origins[i] = Splat<V>(i);
    });
    const Mask<V> finite = ProbeFinite(team, a, n_, n_) == V{};
    for (int lane = 0; permute_ && lane < kWidthOf<T>; ++lane) {
      Isolate(team, a, origins, coupled, lane);
    }
    bool changed = scale_;
    for (int pass = 0; changed && pass < kMostPasses; ++pass) {
      changed = false;
      JK_ROLLED
      for (int i = 0; i < n_; ++i) changed |= Equalize(team, a, factors, coupled, finite, i);
    }
    team.Sync();
    NaNUnless(team, finite, a, n_, n_);
    NaNUnless(team, finite, factors, 1, n_);
  }

 private:
  static constexpr int kMostPasses = 1000;
  // Factors and scaled entries stay between this and its reciprocal.
  static constexpr ScalarOf<T> kLeast = 2 * L::kMin / L::kEpsilon;

  // Moves isolated rows to the bottom, then isolated columns to the top.
  JK_INLINE void Isolate(const auto& team, Matrix<T> a, Matrix<V> origins, Matrix<V> coupled,
                         int lane) const {
    JK_ROLLED
    for (int side = 0, first = 0; side < 2; ++side) {
      int last = n_ - 1;
      for (int before = n_; last < before;) {
        before = last;
        JK_ROLLED
        for (int i = last; i >= first; --i) {
          if (!balancing::RowIsIsolated(a, i, first, last, lane)) continue;
          Once(team, [&]() JK_LAMBDA {
            balancing::SwapInLane(origins[i], origins[last], lane);
            LaneAt(coupled[last], lane) = 0;
          });
          balancing::SwapRowsInLane(team, a, i, last, n_, lane);
          balancing::SwapRowsInLane(team, a.Transposed(), i, last, n_, lane);
          --last;
        }
      }
      first = n_ - 1 - last;
      a = a.Transposed().Reversed(n_);
      origins = origins.ColumnsReversed(n_);
      coupled = coupled.ColumnsReversed(n_);
    }
  }

  struct Sizes {
    V norm;     // Of the coupled entries.
    V largest;  // Of all.
  };

  JK_INLINE Sizes Measure(const auto& team, Matrix<T> x, Matrix<V> coupled) const {
    const V unit = PowerOfTwoBelow(
        Largest(team, 0, n_, [&](int j) JK_LAMBDA { return AbsMax(x[j]) * coupled[j]; }));
    const V scale = InversePowerOfTwo(unit);
    const V squares =
        Sum(team, 0, n_, [&](int j) JK_LAMBDA { return AbsSquared(x[j] * (scale * coupled[j])); });
    return {Min(Sqrt(squares) * unit, Splat<V>(L::kMax / 2)),
            Largest(team, 0, n_, [&](int j) JK_LAMBDA { return AbsMax(x[j]); })};
  }

  // Returns whether any lane scaled row and column i.
  JK_INLINE bool Equalize(const auto& team, Matrix<T> a, Matrix<V> factors, Matrix<V> coupled,
                          Mask<V> finite, int i) const {
    const V one = Splat<V>(1), two = Splat<V>(2), least = Splat<V>(kLeast), most = one / least;
    const V so_far = factors[i];
    const Sizes row = Measure(team, a.From(i, 0), coupled);
    const Sizes column = Measure(team, a.Column(i), coupled);
    const Mask<V> wanted = finite & (coupled[i] * Min(row.norm, column.norm) > V{});
    const auto has_room = [&](Sizes growing, Sizes shrinking, V up, V down) JK_LAMBDA {
      return wanted & (Max(Max(growing.norm, growing.largest), one) * up < most) &
             (Min(shrinking.norm / two, shrinking.largest) * down > least);
    };
    V factor = one, inverse = one;
    for (;;) {
      const V c = column.norm * factor, r = row.norm * inverse;
      const Mask<V> up = (factor >= one) & (c < r / two) & has_room(column, row, factor, inverse);
      const Mask<V> down =
          (factor <= one) & (c / two >= r) & has_room(row, column, inverse, factor);
      if (!Any<V>(up | down)) break;
      factor = Select(up, factor * two, Select(down, factor / two, factor));
      inverse = InversePowerOfTwo(factor);
    }
    const V total = so_far * factor;
    const Mask<V> pays =
        wanted & (total > least / two) & (total < most * two) &
        (column.norm * factor + row.norm * inverse < Splat<V>(0.95) * (column.norm + row.norm));
    if (!Any<V>(pays)) return false;
    ForEach(team, 0, n_, [&](int j) JK_LAMBDA {
      if (j == i) {
        factors[i] = Select(pays, total, so_far);
      } else {
        a(i, j) = Select(pays, a(i, j) * inverse, a(i, j));
        a(j, i) = Select(pays, a(j, i) * factor, a(j, i));
      }
    });
    return true;
  }

  int n_;
  bool permute_, scale_;
  Array<T> a_;
  Array<V> factors_, origins_, coupled_;
};

}  // namespace jaxkernels::inline JK_ISA
