// The operation of jaxkernels_gesdd.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/scaling.h"
#include "algorithms/steps/bidiagonal.h"
#include "algorithms/steps/jacobi.h"
#include "algorithms/steps/ordering.h"

namespace jaxkernels::inline JK_ISA {

// For one thread's registers. It destroys `a`, always needs room for the vectors, and returns the
// status.
template <class T, int kOrder>
JK_INLINE RealOf<T> UnrolledSvd(Matrix<T> a, Fixed<kOrder> n, RealOf<T>* values, bool with_vectors,
                                Matrix<T> u, Matrix<T> vh) {
  using V = RealOf<T>;
  constexpr SerialTeam team;
  const Scaling<V> scaling = ScaleToWorkingRange</*kLowerOnly=*/false>(team, a, n, n);
  const V status = scaling.Status(JacobiSvd(a, n, values, with_vectors, u, vh.Transposed()));
  For(0, n, [&](int j) JK_LAMBDA { values[j] *= scaling.unit; });
  NaNUnless(team, status == V{}, Matrix<V>{values, 0}, Fixed<1>{}, n);
  if (with_vectors) {
    ForEachEntry(team, n, n, [&](int i, int j) JK_LAMBDA { vh(i, j) = Conj(vh(i, j)); });
    NaNUnless(team, status == V{}, u, n, n);
    NaNUnless(team, status == V{}, vh, n, n);
  }
  return status;
}

template <class T>
class SvdOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit SvdOperation(Plan<T>& plan)
      : tall_(plan.Size('m') >= plan.Size('n')),
        m_(plan.Size(tall_ ? 'm' : 'n')),
        n_(plan.Size('k')),
        long_vectors_(plan.Size(tall_ ? 'p' : 'q')),
        a_(plan.Operand(0)),
        tau_(plan.Scratch(1, int64_t{2} * n_)),
        u_(plan.Result(1)),
        vh_(plan.Result(2)),
        values_(plan.template Result<V>(0)),
        status_(plan.template Result<V>(3)),
        couplings_(plan.template Scratch<V>(1, n_)),
        rotations_(plan.template Scratch<Rotation<V>>(2 * LogRows(), n_)),
        spans_(plan.template Scratch<SweepSpan>(1, 2 * kLoggedSweeps)),
        ranks_(plan.template Scratch<LaneIntegers<V>>(1, n_)) {
    const double area = 1.0 * m_ * (n_ + long_vectors_) + (long_vectors_ > 0 ? 1.0 * n_ * n_ : 0);
    plan.Expect((4 * area + 120.0 * n_) * n_, m_, Sharing::kRepeatsWork);
  }

  // The tall one of A and its transpose is m by n, and is left diag(values) right^T.
  JK_INLINE void Run(const auto& team, const auto& work) const {
    const Matrix<T> given = work(a_), u = work(u_), v = work(vh_).Transposed();
    const Matrix<T> left = tall_ ? u : v, right = tall_ ? v : u;
    V* const values = work(values_).data;
    const Scaling<V> scaling =
        ScaleToWorkingRange</*kLowerOnly=*/false>(team, given, tall_ ? m_ : n_, tall_ ? n_ : m_);
    SetIdentity(team, left, HasVectors() ? m_ : 0, long_vectors_);
    SetIdentity(team, right, HasVectors() ? n_ : 0, n_);
    const V status = n_ == 0 ? V{}
                             : scaling.Status(Decompose(team, work, given.TransposedIf(!tall_),
                                                        values, left, right));
    if (team.Rank() == 0) work(status_)[0] = status;
    ForEach(team, 0, n_, [&](int j) JK_LAMBDA { values[j] *= scaling.unit; });
    NaNUnless(team, status == V{}, work(values_), 1, n_);
    NaNUnless(team, status == V{}, left, m_, long_vectors_);
    NaNUnless(team, status == V{}, right, HasVectors() ? n_ : 0, n_);
  }

 private:
  JK_INLINE constexpr bool HasVectors() const { return long_vectors_ > 0; }
  JK_INLINE constexpr int LogRows() const { return HasVectors() ? kLoggedSweeps : 1; }

  // Returns the lanes that did not converge.
  JK_INLINE Mask<V> Decompose(const auto& team, const auto& work, Matrix<T> a, V* values,
                              Matrix<T> left, Matrix<T> right) const {
    const int n = n_;
    V* const e = work(couplings_).data;
    const BidiagonalBases<T> bases = Bidiagonalize(team, a, m_, n, values, e, work(tau_).data);
    const Matrix<V> real_left = RealParts(left, HasVectors());
    const Matrix<V> real_right = RealParts(right, HasVectors());
    SweepSpan* const spans = work(spans_).data;
    RotationLog<V> left_log(real_left, n, work(rotations_), spans);
    RotationLog<V> right_log(real_right, n, work(rotations_).From(LogRows(), 0),
                             spans + kLoggedSweeps);
    const Mask<V> unconverged = DiagonalizeBidiagonal(team, values, e, n, left_log, right_log);
    ForEach(team, 0, n, [&](int j) JK_LAMBDA {
      const V value = values[j];
      values[j] = Abs(value);
      if (!HasVectors() || !Any<V>(value < V{})) return;
      const V sign = Select(value < V{}, Splat<V>(-1), Splat<V>(1));
      for (int i = 0; i < n; ++i) real_right(i, j) *= sign;
    });
    const Ordering<V> ordering{n, e, work(ranks_).data};
    ordering.Sort(team, values, /*descending=*/true);
    if (HasVectors()) {
      ordering.PermuteColumns(team, real_right, n);
      Reflect(team, bases.p, 0, n - 1, false, right.From(1, 0), n);
      ordering.PermuteColumns(team, real_left, n);
      Reflect(team, bases.q, 0, n, false, left, long_vectors_);
    }
    return unconverged;
  }

  bool tall_;
  int m_, n_, long_vectors_;
  Array<T> a_, tau_, u_, vh_;
  Array<V> values_, status_, couplings_;
  Array<Rotation<V>> rotations_;
  Array<SweepSpan> spans_;
  Array<LaneIntegers<V>> ranks_;
};

}  // namespace jaxkernels::inline JK_ISA
