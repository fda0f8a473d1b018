// The operation of jaxkernels_gees, and what others need to find a Schur form.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/scaling.h"
#include "algorithms/steps/balancing.h"
#include "algorithms/steps/francis.h"

namespace jaxkernels::inline JK_ISA {

// Takes a matrix in the working range to its Schur form, in place.
template <class T>
class SchurSolver {
  using V = RealOf<T>;

 public:
  // `logged` chooses SchurFactors::log.
  constexpr SchurSolver(Plan<T>& plan, int n, SchurParts parts, bool logged)
      : n_(n),
        parts_(parts),
        logged_(logged),
        t_(plan.Scratch(n, n)),
        z_(plan.Scratch(HasVectors() ? n : 0, n)),
        list_(plan.Scratch(1, n + 1)),
        indices_(plan.template Scratch<IndexBalance<V>>(1, n)),
        log_(plan.template Scratch<BulgeReflector<T>>(1, logged ? n : 0)) {
    // Beyond two warps, the rows of the vectors get threads of their own.
    plan.Expect(12.0 * n * n * (n + 6), HasVectors() && n > 64 ? 2 * n : n, Sharing::kRepeatsWork);
  }

  JK_INLINE constexpr bool HasVectors() const { return parts_ == SchurParts::kFormAndVectors; }
  JK_INLINE constexpr Array<T> t() const { return t_; }
  JK_INLINE constexpr Array<T> z() const { return z_; }
  // n + 1 entries, which are free after Decompose.
  JK_INLINE constexpr Array<T> list() const { return list_; }
  JK_INLINE constexpr Array<IndexBalance<V>> indices() const { return indices_; }

  // Where each thread updates a row, the array holds them by columns.
  template <class Team>
  JK_INLINE Matrix<T> Vectors(const Team&, const auto& work) const {
    return work(z_).TransposedIf(!Team::kAlone);
  }

  // Returns what Decompose needs to be told.
  JK_INLINE bool Permute(const auto& team, const auto& work) const {
    return IsolateEigenvalues(team, work(t_), n_, work(indices_).data);
  }

  // Returns the lanes that did not converge.
  JK_INLINE Mask<V> Decompose(const auto& team, const auto& work, bool permuted) const {
    const Matrix<T> t = work(t_), z = Vectors(team, work);
    T* const tau = work(list_).data;
    ReduceToHessenberg(team, t, n_, tau);
    if (HasVectors()) {
      FormHessenbergBasis(team, z, t, n_, tau);
      if (permuted) UndoIsolation(team, z, n_, work(indices_).data);
    }
    ClearBelowSubdiagonal(team, t, n_);
    return IterateToSchurForm(
        team, SchurFactors<T>{t, z, n_, parts_, logged_ ? work(log_).data : nullptr});
  }

 private:
  int n_;
  SchurParts parts_;
  bool logged_;
  Array<T> t_, z_, list_;
  Array<IndexBalance<V>> indices_;
  Array<BulgeReflector<T>> log_;
};

// Takes a Schur form back from the working range, or to NaN unless it is `good`.
template <class Team, class T, class Size>
JK_INLINE void ScaleSchurForm(const Team& team, Matrix<T> t, Size n, RealOf<T> unit,
                              Mask<RealOf<T>> good) {
  ScaleHessenberg(team, t, n, unit);
  if constexpr (!kIsComplex<T>) {
    ForEach(team, 1, n,
            [&](int k) JK_LAMBDA { t(k - 1, k) = KeptOppositeTo(t(k - 1, k), t(k, k - 1)); });
  }
  NaNUnless(team, good, t, n, n);
}

template <class T>
class SchurOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit SchurOperation(Plan<T>& plan, bool logged = false)
      : n_(plan.Size('n')),
        solver_(plan, n_, plan.Size('p') > 0 ? SchurParts::kFormAndVectors : SchurParts::kForm,
                logged),
        status_(plan.template Result<V>(2)) {
    plan.Result(0, plan.Operand(0, solver_.t()));
    plan.Result(1, solver_.z());
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    // At the smallest orders, these loops cost as much as the iteration.
    if constexpr (!kOnGpu && !kIsComplex<T>) {
      if (n_ == 2) return RunAt(team, work, Fixed<2>{});
      if (n_ == 3) return RunAt(team, work, Fixed<3>{});
    }
    RunAt(team, work, n_);
  }

 private:
  template <class Team>
  JK_INLINE void RunAt(const Team& team, const auto& work, auto n) const {
    const Matrix<T> t = work(solver_.t()), z = work(solver_.z());
    const Scaling<V> scaling = ScaleToWorkingRange<false>(team, t, n, n);
    const V status = scaling.Status(solver_.Decompose(team, work, solver_.Permute(team, work)));
    if (team.Rank() == 0) work(status_)[0] = status;
    ScaleSchurForm(team, t, n, scaling.unit, status == V{});
    if (!solver_.HasVectors()) return;
    if constexpr (!Team::kAlone) TransposeInPlace(team, z, n);
    ForEachEntry(team, n, n, [&](int i, int j) JK_LAMBDA {
      z(i, j) = Select(status == V{}, z(i, j) + T{}, AllNaN<T>());
    });
  }

  int n_;
  SchurSolver<T> solver_;
  Array<V> status_;
};

}  // namespace jaxkernels::inline JK_ISA
