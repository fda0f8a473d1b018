// The operation of jaxkernels_gehrd.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/scaling.h"
#include "algorithms/steps/hessenberg.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class HessenbergOperation {
 public:
  constexpr explicit HessenbergOperation(Plan<T>& plan)
      : n_(plan.Size('n')), a_(plan.Result(0, plan.Operand(0))), tau_(plan.Result(1)) {
    plan.Expect(2.0 * n_ * n_ * n_, n_, Sharing::kRepeatsWork);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const Matrix<T> a = work(a_), tau = work(tau_);
    const auto scaling = ScaleToWorkingRange<false>(team, a, n_, n_);
    ReduceToHessenberg(team, a, n_, tau.data);
    ScaleHessenberg(team, a, n_, scaling.unit);
    NaNUnless(team, scaling.finite, a, n_, n_);
    NaNUnless(team, scaling.finite, tau, 1, n_ - 1);
  }

 private:
  int n_;
  Array<T> a_, tau_;
};

}  // namespace jaxkernels::inline JK_ISA
