// The operations of jaxkernels_geqrf, jaxkernels_qr and jaxkernels_orgqr.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/ops/goals.h"
#include "algorithms/steps/qr.h"

namespace jaxkernels::inline JK_ISA {

// Works towards the goal, in `a` of m by n, `tau` of k entries, and `q` of m by p if it is wanted.
template <class Team, class T, class Size>
JK_INLINE void Qr(const Team& team, QrGoal goal, Matrix<T> a, Size m, Size n, T* tau, Size k,
                  bool with_q, Matrix<T> q, Size p) {
  if (goal != QrGoal::kQ) FactorQr(team, a, m, n, tau);
  if (with_q) FormQ(team, a, tau, m, k, q, p);
  if (goal != QrGoal::kFactors) return;
  ForEach(team, 0, k,
          [&](int j) JK_LAMBDA { For(j + 1, m, [&](int i) JK_LAMBDA { a(i, j) = T{}; }); });
}

template <class T>
class QrOperation {
 public:
  constexpr QrOperation(Plan<T>& plan, QrGoal goal)
      : goal_(goal),
        m_(plan.Size('m')),
        n_(plan.Size('n')),
        k_(goal == QrGoal::kFactors ? Min(m_, n_) : plan.Size('k')),
        p_(goal == QrGoal::kReflectors ? 0 : plan.Size(goal == QrGoal::kQ ? 'n' : 'p')),
        a_(plan.Operand(0)),
        tau_(plan.Scratch(1, k_)) {
    if (goal == QrGoal::kReflectors) {
      plan.Result(0, a_);
      plan.Result(1, tau_);
    } else {
      q_ = plan.Result(0);
      goal == QrGoal::kQ ? plan.Operand(1, tau_) : plan.Result(1, a_);
    }
    plan.Expect((2.0 * k_ + 24) * m_ * Max(n_, p_), Max(n_, p_));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    Qr(team, goal_, work(a_), m_, n_, work(tau_).data, k_, p_ > 0, work(q_), p_);
  }

 private:
  QrGoal goal_;
  int m_, n_, k_, p_;
  Array<T> a_, tau_, q_{};
};

}  // namespace jaxkernels::inline JK_ISA
