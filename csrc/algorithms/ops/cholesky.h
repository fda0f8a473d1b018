// The operation of jaxkernels_potrf.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/cholesky.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class CholeskyOperation {
 public:
  constexpr explicit CholeskyOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        given_{plan.Flag("lower"), plan.Flag("symmetrize")},
        a_(plan.Result(0, plan.Operand(0))),
        status_(plan.template Result<RealOf<T>>(1)) {
    plan.Expect(n_ / 6.0 * n_ * n_, n_);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const auto status = Cholesky(team, work(a_).TransposedIf(!given_.lower), n_, given_.symmetrize);
    if (team.Rank() == 0) work(status_)[0] = status;
  }

 private:
  int n_;
  Triangle given_;
  Array<T> a_;
  Array<RealOf<T>> status_;
};

}  // namespace jaxkernels::inline JK_ISA
