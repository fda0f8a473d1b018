// The operation of jaxkernels_trsqrt.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/triangular.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class TriangularRootOperation {
 public:
  constexpr explicit TriangularRootOperation(Plan<T>& plan)
      : n_(plan.Size('n')), t_(plan.Result(0, plan.Operand(0))) {}

  JK_INLINE void Run(const auto& team, const auto& work) const {
    using V = RealOf<T>;
    const Matrix<T> t = work(t_);
    const V largest = KeepUpper(team, t, n_);
    const Mask<V> finite = IsFiniteSize(largest);
    TakeRoot(team, t, n_, finite, largest * Splat<V>(n_ * Limits<ScalarOf<T>>::kEpsilon));
    NaNUnless(team, finite & IsFiniteSize(KeepUpper(team, t, n_)), t, n_, n_);
  }

 private:
  int n_;
  Array<T> t_;
};

}  // namespace jaxkernels::inline JK_ISA
