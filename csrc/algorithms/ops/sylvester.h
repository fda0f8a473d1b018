// The operation of jaxkernels_trsyl.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/triangular.h"

namespace jaxkernels::inline JK_ISA {

// A X + X B = C. An entry needs those below it and to its left, so each diagonal is independent.
template <class T>
class SylvesterOperation {
 public:
  constexpr explicit SylvesterOperation(Plan<T>& plan)
      : m_(plan.Size('m')),
        n_(plan.Size('n')),
        a_(plan.Operand(0)),
        b_(plan.Operand(1)),
        x_(plan.Result(0, plan.Operand(2))) {
    plan.Expect(1.0 * m_ * n_ * (48.0 + m_ + n_), Min(m_, n_));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int m = m_, n = n_;
    const Matrix<T> a = work(a_), b = work(b_), x = work(x_);
    const auto finite = IsFiniteSize(KeepUpper(team, a, m)) & IsFiniteSize(KeepUpper(team, b, n));
    for (int offset = 1 - m; offset < n; ++offset) {
      const int first = Max(-offset, 0);
      ForEach(team, 0, Min(m, n - offset) - first, [&](int index) JK_LAMBDA {
        const int i = first + index, j = i + offset;
        T rest = MinusDot(MinusDot(x(i, j), a, i, x, j, i + 1, m), x, i, b, j, 0, j);
        x(i, j) = Divisor<T>(a(i, i) + b(j, j)).Divide(rest);
      });
    }
    NaNUnless(team, finite & IsFiniteSize(LargestEntry(team, x, m, n)), x, m, n);
  }

 private:
  int m_, n_;
  Array<T> a_, b_, x_;
};

}  // namespace jaxkernels::inline JK_ISA
