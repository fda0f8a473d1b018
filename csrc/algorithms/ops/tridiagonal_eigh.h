// The operation of jaxkernels_stev.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/scaling.h"
#include "algorithms/steps/ordering.h"
#include "algorithms/steps/tridiagonal.h"

namespace jaxkernels::inline JK_ISA {

// V is real.
template <class V>
class TridiagonalEighOperation {
 public:
  constexpr explicit TridiagonalEighOperation(Plan<V>& plan)
      : n_(plan.Size('n')),
        with_vectors_(plan.Size('p') > 0),
        diagonals_(plan.Scratch(2, n_)),
        vectors_(plan.Result(1)),
        rotations_(plan.template Scratch<Rotation<V>>(with_vectors_ ? kLoggedSweeps : 1, n_)),
        spans_(plan.template Scratch<SweepSpan>(1, kLoggedSweeps)),
        ranks_(plan.template Scratch<LaneIntegers<V>>(1, n_)) {
    plan.Result(0, plan.Operand(0, diagonals_));
    plan.Operand(1, diagonals_.FromRow(1));
    plan.Expect((72.0 + (with_vectors_ ? 4.0 * n_ : 0)) * n_ * n_, n_, Sharing::kRepeatsWork);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    const Matrix<V> diagonals = work(diagonals_), vectors = work(vectors_);
    V *const d = &diagonals(0, 0), *const e = &diagonals(1, 0);
    Once(team, [&]() JK_LAMBDA { e[n - 1] = V{}; });
    const Scaling<V> scaling = ScaleToWorkingRange<false>(team, diagonals, 2, n);
    if (with_vectors_) SetIdentity(team, vectors, n, n);
    RotationLog<V> log(RealParts(vectors, with_vectors_), n, work(rotations_), work(spans_).data);
    const Mask<V> good = scaling.Status(DiagonalizeTridiagonal(team, d, e, n, log)) == V{};
    const Ordering<V> ordering{n, e, work(ranks_).data};
    ordering.Sort(team, d, /*descending=*/false);
    ForEach(team, 0, n,
            [&](int j) JK_LAMBDA { d[j] = Select(good, d[j] * scaling.unit, NotANumber<V>()); });
    if (!with_vectors_) return;
    ordering.PermuteColumns(team, vectors, n);
    NaNUnless(team, good, vectors, n, n);
  }

 private:
  int n_;
  bool with_vectors_;
  Array<V> diagonals_, vectors_;
  Array<Rotation<V>> rotations_;
  Array<SweepSpan> spans_;
  Array<LaneIntegers<V>> ranks_;
};

}  // namespace jaxkernels::inline JK_ISA
