// The operation of jaxkernels_ormqr.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/qr.h"

namespace jaxkernels::inline JK_ISA {

// Readies k reflectors to act on the transpose of b, since that of b Q is conj(Q)^H b^T.
template <class Team, class T>
JK_INLINE void ConjugateReflectors(const Team& team, const Reflectors<T>& q, int k) {
  if constexpr (kIsComplex<T>) {
    Share(team, 0, k, [&](int j) JK_LAMBDA { q.tau[j] = Conj(q.tau[j]); });
    ForEachEntry(team, q.rows, k, [&](int i, int j) JK_LAMBDA { q.v(i, j) = Conj(q.v(i, j)); });
  }
}

template <class T>
class MultiplyByQOperation {
 public:
  constexpr explicit MultiplyByQOperation(Plan<T>& plan)
      : k_(plan.Size('k')),
        rows_(plan.Size('r')),
        columns_(plan.Size('c')),
        left_(plan.Flag("left")),
        adjoint_(plan.Flag("adjoint")),
        v_(plan.Operand(0)),
        tau_(plan.Operand(1)),
        b_(plan.OperandInPlace(2)),
        x_(plan.ResultInPlace(0)) {
    plan.Expect(2.0 * k_ * rows_ * columns_, left_ ? columns_ : rows_);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const Reflectors<T> q{work(v_), work(tau_).data, left_ ? rows_ : columns_};
    const Matrix<T> x = work(x_);
    Copy(team, x, work(b_), rows_, columns_);
    if (!left_) ConjugateReflectors(team, q, k_);
    Reflect(team, q, 0, k_, adjoint_ == left_, x.TransposedIf(!left_), left_ ? columns_ : rows_);
  }

 private:
  int k_, rows_, columns_;
  bool left_, adjoint_;
  Array<T> v_, tau_;
  Input<T> b_;
  Output<T> x_;
};

}  // namespace jaxkernels::inline JK_ISA
