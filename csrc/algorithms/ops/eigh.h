// The operation of jaxkernels_syevd.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/scaling.h"
#include "algorithms/steps/hermitian.h"
#include "algorithms/steps/jacobi.h"
#include "algorithms/steps/ordering.h"
#include "algorithms/steps/tridiagonal.h"

namespace jaxkernels::inline JK_ISA {

// Destroys `a`, and returns the status. solve() gets a scaled lower triangle, and returns the lanes
// that did not converge.
template <class Team, class T, class Size, class Solve>
JK_INLINE RealOf<T> Eigh(const Team& team, Matrix<T> a, Size n, Triangle given, RealOf<T>* values,
                         bool with_vectors, Matrix<T> vectors, Solve&& solve) {
  using V = RealOf<T>;
  FillLowerTriangle(team, a, n, given);
  const Scaling<V> scaling = ScaleToWorkingRange</*kLowerOnly=*/true>(team, a, n, n);
  const V status = scaling.Status(solve());
  ForEach(team, 0, n, [&](int j) JK_LAMBDA { values[j] *= scaling.unit; });
  NaNUnless(team, status == V{}, Matrix<V>{values, 0}, Fixed<1>{}, n);
  if (with_vectors) NaNUnless(team, status == V{}, vectors, n, n);
  return status;
}

// For one thread's registers. It always needs room for the vectors.
template <class T, int kOrder>
JK_INLINE RealOf<T> UnrolledEigh(Matrix<T> a, Fixed<kOrder> n, Triangle given, RealOf<T>* values,
                                 bool with_vectors, Matrix<T> vectors) {
  return Eigh(SerialTeam{}, a, n, given, values, with_vectors, vectors,
              [&]() JK_LAMBDA { return JacobiEigh(a, n, values, with_vectors, vectors); });
}

template <class T>
class EighOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit EighOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        given_{plan.Flag("lower"), plan.Flag("symmetrize")},
        with_vectors_(plan.Size('p') > 0),
        a_(plan.Operand(0)),
        vectors_(plan.Result(1)),
        lists_(plan.Scratch(1, int64_t{5} * n_)),
        values_(plan.template Result<V>(0)),
        status_(plan.template Result<V>(2)),
        couplings_(plan.template Scratch<V>(1, n_)),
        rotations_(plan.template Scratch<Rotation<V>>(with_vectors_ ? kLoggedSweeps : 1, n_)),
        spans_(plan.template Scratch<SweepSpan>(1, kLoggedSweeps)),
        ranks_(plan.template Scratch<LaneIntegers<V>>(1, n_)) {
    plan.Expect((72.0 + (with_vectors_ ? 7 : 1) * n_) * n_ * n_, n_, Sharing::kRepeatsWork);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    const Matrix<T> a = work(a_), vectors = work(vectors_);
    V *const values = work(values_).data, *const e = work(couplings_).data;
    T* const tau = work(lists_).data;
    const V status = Eigh(team, a, n, given_, values, with_vectors_, vectors, [&]() JK_LAMBDA {
      if (n == 0) return Mask<V>{};
      const Reflectors<T> q = Tridiagonalize(team, a, n, values, e, tau, tau + n);
      if (with_vectors_) SetIdentity(team, vectors, n, n);
      const Matrix<V> z = RealParts(vectors, with_vectors_);
      RotationLog<V> log(z, n, work(rotations_), work(spans_).data);
      const Mask<V> unconverged = DiagonalizeTridiagonal(team, values, e, n, log);
      const Ordering<V> ordering{n, e, work(ranks_).data};
      ordering.Sort(team, values, /*descending=*/false);
      if (with_vectors_) {
        ordering.PermuteColumns(team, z, n);
        Reflect(team, q, 0, n - 1, false, vectors.From(1, 0), n);
      }
      return unconverged;
    });
    if (team.Rank() == 0) work(status_)[0] = status;
  }

 private:
  int n_;
  Triangle given_;
  bool with_vectors_;
  Array<T> a_, vectors_, lists_;
  Array<V> values_, status_, couplings_;
  Array<Rotation<V>> rotations_;
  Array<SweepSpan> spans_;
  Array<LaneIntegers<V>> ranks_;
};

}  // namespace jaxkernels::inline JK_ISA
