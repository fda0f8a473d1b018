// The operation of jaxkernels_trstein.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/triangular.h"

namespace jaxkernels::inline JK_ISA {

// X - A X B = C, a diagonal at a time as for Sylvester's equation, with Y = X B kept beside X.
template <class T>
class SteinOperation {
 public:
  constexpr explicit SteinOperation(Plan<T>& plan)
      : m_(plan.Size('m')),
        n_(plan.Size('n')),
        a_(plan.Operand(0)),
        b_(plan.Operand(1)),
        x_(plan.Result(0, plan.Operand(2))),
        y_(plan.Scratch(m_, n_)) {
    plan.Expect(1.0 * m_ * n_ * (48.0 + m_ + n_), Min(m_, n_));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int m = m_, n = n_;
    const Matrix<T> a = work(a_), b = work(b_), x = work(x_), y = work(y_);
    const T one = FromParts<T>(Splat<RealOf<T>>(1));
    const auto finite = IsFiniteSize(KeepUpper(team, a, m)) & IsFiniteSize(KeepUpper(team, b, n));
    for (int offset = 1 - m; offset < n; ++offset) {
      const int first = Max(-offset, 0);
      ForEach(team, 0, Min(m, n - offset) - first, [&](int index) JK_LAMBDA {
        const int i = first + index, j = i + offset;
        y(i, j) = -MinusDot(T{}, x, i, b, j, 0, j);
        const T rest = -MinusDot(-x(i, j), a, i, y, j, i, m);
        x(i, j) = Divisor<T>(MinusProduct(one, a(i, i), b(j, j))).Divide(rest);
        y(i, j) = PlusProduct(y(i, j), x(i, j), b(j, j));
      });
    }
    NaNUnless(team, finite & IsFiniteSize(LargestEntry(team, x, m, n)), x, m, n);
  }

 private:
  int m_, n_;
  Array<T> a_, b_, x_, y_;
};

}  // namespace jaxkernels::inline JK_ISA
