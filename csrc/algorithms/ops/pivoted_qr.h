// The operation of jaxkernels_geqp3.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"
#include "algorithms/steps/pivoting.h"
#include "algorithms/steps/qr.h"

namespace jaxkernels::inline JK_ISA {

// Each step computes the columns' norms afresh. Downdating them would cancel, and lanes cannot
// recompute only the few that do.
template <class T>
class PivotedQrOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit PivotedQrOperation(Plan<T>& plan)
      : m_(plan.Size('m')),
        n_(plan.Size('n')),
        p_(plan.Size('p')),
        keeps_reflectors_(plan.Size('t') > 0),
        a_(plan.Result(1, plan.Operand(0))),
        q_(plan.Result(0)),
        tau_(plan.Result(2, plan.Scratch(1, Min(m_, n_)))),
        order_(plan.template Result<V>(3)),
        norms_(plan.template Scratch<V>(1, n_)) {
    plan.Expect((3.0 * Min(m_, n_) + 24) * m_ * Max(n_, p_), Max(n_, p_));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int m = m_, n = n_, steps = Min(m, n);
    const Matrix<T> a = work(a_), tau = work(tau_);
    const Matrix<V> order = work(order_), norms = work(norms_);
    const Reflectors<T> q{a, tau.data, m};
    Share(team, 0, n, [&](int j) JK_LAMBDA { order[j] = Splat<V>(j); });
    const Mask<V> finite = ProbeFinite(team, a, m, n) == V{};
    for (int k = 0; k < steps; ++k) {
      const V chosen = LongestColumn(team, a, norms, k);
      if (team.Rank() == 0) SwapRows(order.Transposed(), k, chosen, k + 1, n, 1);
      ShareRuns(team, m, [&](int i, int count) JK_LAMBDA {
        SwapRows(a.From(i, 0).Transposed(), k, chosen, k + 1, n, count);
      });
      team.Sync();
      EliminateColumn(team, q, k);
      if (k + 1 < n) Reflect(team, q, k, k + 1, true, a.From(0, k + 1), n - k - 1);
    }
    if (p_ > 0) FormQ(team, a, tau.data, m, steps, work(q_), p_);
    ForEach(team, 0, keeps_reflectors_ ? 0 : steps,
            [&](int j) JK_LAMBDA { For(j + 1, m, [&](int i) JK_LAMBDA { a(i, j) = T{}; }); });
    NaNUnless(team, finite, a, m, n);
    NaNUnless(team, finite, work(q_), m, p_);
    NaNUnless(team, finite, tau, 1, steps);
  }

 private:
  // Plain sums of squares decide, in the lanes where the largest of them is well within range.
  JK_INLINE V LongestColumn(const auto& team, Matrix<T> a, Matrix<V> sizes, int k) const {
    using L = Limits<ScalarOf<T>>;
    const int m = m_, n = n_;
    V largest;
    const auto longest_by = [&](auto&& size_of) JK_LAMBDA {
      ForEach(team, k, n, [&](int j) JK_LAMBDA { sizes[j] = size_of(a.Column(j)); });
      V chosen = Splat<V>(k);
      largest = sizes[k];
      for (int j = k + 1; j < n; ++j) {
        chosen = Select(sizes[j] > largest, Splat<V>(j), chosen);
        largest = Max(sizes[j], largest);
      }
      return chosen;
    };
    if (k + 1 == n) return Splat<V>(k);
    const V chosen = longest_by([&](Matrix<T> x) JK_LAMBDA {
      V squares{};
      for (int i = k; i < m; ++i) squares += AbsSquared(x[i]);
      return squares;
    });
    const Mask<V> in_range =
        (largest > Splat<V>(L::kMin / L::kEpsilon / L::kEpsilon)) & IsFiniteSize(largest);
    if (!Any<V>(!in_range)) return chosen;
    team.Sync();
    return Select(in_range, chosen,
                  longest_by([&](Matrix<T> x) JK_LAMBDA { return Norm(x, k, m); }));
  }

  static JK_INLINE V Norm(Matrix<T> x, int first, int end) {
    V largest{}, squares{};
    for (int i = first; i < end; ++i) largest = Max(largest, AbsMax(x[i]));
    const V power = PowerOfTwoBelow(largest), scale = InversePowerOfTwo(power);
    for (int i = first; i < end; ++i) squares += AbsSquared(x[i] * scale);
    return Sqrt(squares) * power;
  }

  int m_, n_, p_;
  bool keeps_reflectors_;
  Array<T> a_, q_, tau_;
  Array<V> order_, norms_;
};

}  // namespace jaxkernels::inline JK_ISA
