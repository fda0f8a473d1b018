// The operation of jaxkernels_trsm, _potrs and _getrs.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/substitution.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class SubstitutionOperation {
  using V = RealOf<T>;

 public:
  // There are k right-hand sides, which are the rows of b if `in_rows`.
  constexpr SubstitutionOperation(Plan<T>& plan, Sweeps sweeps, int k, bool in_rows)
      : sweeps_(sweeps),
        n_(plan.Size('n')),
        k_(k),
        in_rows_(in_rows),
        a_(plan.Operand(0)),
        pivots_(Pivoted() ? plan.template Operand<V>(1) : Array<V>{}),
        b_(plan.OperandInPlace(Pivoted() ? 2 : 1)),
        x_(plan.ResultInPlace(0)) {
    plan.Expect(1.0 * n_ * n_ * k, k);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    V* const pivots = work(pivots_).data;
    Share(team, 0, Pivoted() ? n_ : 0, [&](int i) JK_LAMBDA {
      pivots[i] = Select((pivots[i] >= V{}) & (pivots[i] < Splat<V>(n_)), pivots[i], Splat<V>(i));
    });
    Copy(team, work(x_), work(b_), in_rows_ ? k_ : n_, in_rows_ ? n_ : k_);
    const Matrix<T> a = work(a_), x = work(x_).TransposedIf(in_rows_);
    ShareRuns(team, k_, [&](int j, int count) JK_LAMBDA {
      SubstitutePivoted(sweeps_, a, pivots, x.From(0, j), n_, count);
    });
  }

 private:
  JK_INLINE constexpr bool Pivoted() const { return sweeps_.pivoting != Pivoting::kNone; }

  Sweeps sweeps_;
  int n_, k_;
  bool in_rows_;
  Array<T> a_;
  Array<V> pivots_;
  Input<T> b_;
  Output<T> x_;
};

}  // namespace jaxkernels::inline JK_ISA
