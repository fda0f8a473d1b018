// The operation of jaxkernels_getrf, _gesv, _inv, _det and _slogdet.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/ops/goals.h"
#include "algorithms/steps/determinant.h"
#include "algorithms/steps/lu.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class LuOperation {
  using V = RealOf<T>;

 public:
  constexpr LuOperation(Plan<T>& plan, LuGoal goal)
      : goal_(goal),
        n_(plan.Size('n')),
        m_(goal == LuGoal::kFactors ? plan.Size('m') : n_),
        k_(goal == LuGoal::kSolve     ? plan.Size('k')
           : goal == LuGoal::kInverse ? n_
                                      : 0),
        a_(plan.Operand(0)),
        pivots_(plan.template Scratch<V>(1, Min(m_, n_))) {
    if (goal == LuGoal::kFactors) {
      plan.Result(0, a_);
      plan.Result(1, pivots_);
    } else {
      x_ = plan.ResultInPlace(0);
    }
    if (goal == LuGoal::kSolve) b_ = plan.OperandInPlace(1);
    if (goal != LuGoal::kDet) number_ = plan.template Result<V>(goal == LuGoal::kFactors ? 2 : 1);
    plan.Expect(1.0 * m_ * n_ * (n_ / 3.0 + k_), Max(Max(m_, n_), k_));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const Matrix<T> a = work(a_);
    V* const pivots = work(pivots_).data;
    V probe = ProbeFinite(team, a, m_, n_);
    const V status = CarefulLu(team, a, m_, n_, pivots);
    if (goal_ == LuGoal::kDet || goal_ == LuGoal::kSlogdet) {
      if (team.Rank() != 0) return;
      const Determinant<T> determinant = DeterminantOfLu(a, pivots, n_);
      work(x_)[0] = goal_ == LuGoal::kDet ? determinant.Value() : determinant.Sign();
      if (goal_ == LuGoal::kSlogdet) work(number_)[0] = determinant.LogAbs();
      return;
    }
    if (k_ > 0) {
      const Matrix<T> x = work(x_);
      goal_ == LuGoal::kSolve ? Copy(team, x, work(b_), n_, k_) : SetIdentity(team, x, n_, n_);
      probe += ProbeFinite(team, x, n_, k_);
      ShareRuns(team, k_, [&](int j, int count) JK_LAMBDA {
        SolveWithLu(a, pivots, x.From(0, j), n_, count);
      });
    }
    if (team.Rank() == 0) work(number_)[0] = WithInputStatus(status, probe);
  }

 private:
  LuGoal goal_;
  int n_, m_, k_;
  Array<T> a_;
  Array<V> pivots_, number_{};  // That is the status, or the logarithm of a determinant.
  Input<T> b_{};
  Output<T> x_{};
};

}  // namespace jaxkernels::inline JK_ISA
