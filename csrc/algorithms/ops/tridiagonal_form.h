// The operation of jaxkernels_sytrd.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/scaling.h"
#include "algorithms/steps/tridiagonal.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class TridiagonalFormOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit TridiagonalFormOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        lower_(plan.Flag("lower")),
        a_(plan.Result(0, plan.Operand(0))),
        d_(plan.template Result<V>(1)),
        e_(plan.template Result<V>(2)),
        tau_(plan.Result(3)),
        lists_(plan.Scratch(1, int64_t{4} * n_)) {
    plan.Expect((24.0 + n_) * n_ * n_, n_, Sharing::kRepeatsWork);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    // LAPACK reduces the upper triangle from the last column back.
    const Matrix<T> a = lower_ ? work(a_) : work(a_).Reversed(n), tau = work(tau_);
    const Matrix<V> d = work(d_), e = work(e_);
    ForEach(team, 0, n, [&](int i) JK_LAMBDA { a(i, i) = FromParts<T>(Re(a(i, i))); });
    const Scaling<V> scaling = ScaleToWorkingRange</*kLowerOnly=*/true>(team, a, n, n);
    Tridiagonalize(team, a, n, d.data, e.data, tau.data, work(lists_).data);
    const V unit = Select(scaling.finite, scaling.unit, NotANumber<V>());
    ForEach(team, 0, n, [&](int i) JK_LAMBDA {
      a(i, i) = FromParts<T>(d[i] *= unit);
      if (i + 1 < n) a(i + 1, i) = FromParts<T>(e[i] *= unit);
    });
    ForEach(team, 0, lower_ ? 0 : n / 2, [&](int i) JK_LAMBDA {
      Exchange(d[i], d[n - 1 - i]);
      Exchange(e[i], e[n - 2 - i]);
      Exchange(tau[i], tau[n - 2 - i]);
    });
    NaNUnless(team, scaling.finite, a, n, n);
    NaNUnless(team, scaling.finite, tau, 1, n - 1);
  }

 private:
  int n_;
  bool lower_;
  Array<T> a_;
  Array<V> d_, e_;
  Array<T> tau_, lists_;
};

}  // namespace jaxkernels::inline JK_ISA
