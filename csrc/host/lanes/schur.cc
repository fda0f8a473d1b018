#include "host/schur.h"

#include "algorithms/eigenvectors.h"
#include "algorithms/francis.h"
#include "algorithms/scaling.h"
#include "host/lanes/batch.h"
#include "host/schur_tuning.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

template <class T>
using Square = LaneMatrix<T, int, int>;

// Packs a group's matrices and brings them into the working range.
template <class T, class S>
JK_OUTLINE Scaling<RealOf<T>> Load(Matrix<T> a, int n, Group<T> group, const S* from) {
  Pack(a, group.In(from, n * n), n, n, n);
  return ScaleToWorkingRange<false>(a, n, n);
}

// Unpacks a group's results, with NaN for the members that failed.
template <class T, class S, class Group>
JK_OUTLINE void Save(S* to, Group group, Matrix<T> a, int rows, int columns, RealOf<T> status) {
  FillFailed(a, rows, columns, status);
  Unpack(group.In(to, rows * columns), columns, a, rows, columns);
}

// Adding zero gives all zeros one sign, whatever the neighbouring lanes made of it.
template <class T>
void ScaleHessenberg(Matrix<T> h, int n, RealOf<T> unit) {
  for (int i = 0; i < n; ++i) {
    for (int j = Max(i - 1, 0); j < n; ++j) h(i, j) = h(i, j) * unit + T{};
  }
}

// One thread's storage for the Schur decompositions of its groups.
template <class T>
class SchurSolver {
 public:
  using V = RealOf<T>;

  SchurSolver(int n, SchurParts parts)
      : t_(n, n),
        z_(parts == SchurParts::kFormAndVectors ? n : 0, n),
        work_(2 * n),
        indices_(n),
        factors_{t_.view(), z_.view().Transposed(), n, parts} {}

  Matrix<T> t() const { return factors_.t; }
  Matrix<T> z() const { return factors_.z; }
  const IndexBalance<V>* indices() const { return indices_.data(); }

  void Permute() { permuted_ = IsolateEigenvalues(t(), factors_.n, indices_.data()); }

  // Balancing can shrink a matrix out of the working range: returns the unit that restores it.
  V Balance() {
    EqualizeNorms(t(), factors_.n, indices_.data());
    return ScaleToWorkingRange<false>(t(), factors_.n, factors_.n).unit;
  }

  Mask<V> BalanceIsDoubtful(V unit) const {
    V least = indices_[0].factor, greatest = least;
    for (int i = 1; i < factors_.n; ++i) {
      least = Min(least, indices_[i].factor);
      greatest = Max(greatest, indices_[i].factor);
    }
    return ScalingIsDoubtful(least, greatest, unit);
  }

  // Follows Permute. Returns the lanes that did not converge.
  JK_OUTLINE Mask<V> Decompose() {
    const int n = factors_.n;
    T* const tau = work_.data() + n;
    ReduceToHessenberg(t(), n, tau, work_.data());
    if (factors_.parts == SchurParts::kFormAndVectors) {
      FormHessenbergBasis(z(), t(), n, tau, work_.data());
      if (permuted_) UndoIsolation(z(), n, indices_.data());
    }
    ClearBelowSubdiagonal(t(), n);
    return IterateToSchurForm(factors_);
  }

 private:
  Square<T> t_, z_;
  Scratch<T> work_;
  Scratch<IndexBalance<V>> indices_;
  SchurFactors<T> factors_;
  bool permuted_ = false;
};

template <class S>
void Hessenberg(const HessenbergProblem& problem, Groups<Lanes<S>> groups) {
  using T = Lanes<S>;
  const int n = problem.n;
  Square<T> storage(n, n);
  const Scratch<T> tau(n), work(n);
  const Matrix<T> a = storage.view();
  for (const Group<T> group : groups) {
    auto scaling = Load(a, n, group, static_cast<const S*>(problem.a));
    ReduceToHessenberg(a, n, tau.data(), work.data());
    ScaleHessenberg(a, n, scaling.unit);
    const RealOf<T> status = scaling.Status(Mask<RealOf<T>>{});
    Save(static_cast<S*>(problem.h), group, a, n, n, status);
    Save(static_cast<S*>(problem.tau), group, Matrix<T>{tau.data(), n - 1}, 1, n - 1, status);
  }
}

template <class S>
void Schur(const SchurProblem& problem, Groups<Lanes<S>> groups) {
  using T = Lanes<S>;
  const int n = problem.n;
  SchurSolver<T> solver(n, problem.with_vectors ? SchurParts::kFormAndVectors : SchurParts::kForm);
  const Matrix<T> t = solver.t(), z = solver.z();
  for (const Group<T> group : groups) {
    auto scaling = Load(t, n, group, static_cast<const S*>(problem.a));
    solver.Permute();
    const RealOf<T> status = scaling.Status(solver.Decompose());
    group.Store(problem.status, status);
    ScaleHessenberg(t, n, scaling.unit);
    if constexpr (!kIsComplex<T>) {
      for (int k = 0; k + 1 < n; ++k) t(k, k + 1) = KeptOppositeTo(t(k, k + 1), t(k + 1, k));
    }
    Save(static_cast<S*>(problem.t), group, t, n, n, status);
    if (!problem.with_vectors) continue;
    // z is held by columns, and the storage of t is free.
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < n; ++j) t(i, j) = z(i, j) + T{};
    }
    Save(static_cast<S*>(problem.z), group, t, n, n, status);
  }
}

template <class S>
void Eig(const EigProblem& problem, ThreadPool& pool, Groups<Lanes<S>> groups) {
  using T = Lanes<S>;
  using V = RealOf<T>;
  using C = Complex<V>;
  using Result = ElementOf<C>;
  const int n = problem.n;
  const bool with_vectors = problem.with_left || problem.with_right;
  SchurSolver<T> solver(n,
                        with_vectors ? SchurParts::kFormAndVectors : SchurParts::kDiagonalBlocks);
  Square<C> triangle(with_vectors && !kIsComplex<T> ? n : 0, n), vectors(with_vectors ? n : 0, n);
  const Scratch<C> values(n), work(2 * n);
  const Scratch<PairRotation<V>> rotations(n);
  Triangularization<T> form{n, triangle.view(), rotations.data(), solver.z(), solver.indices()};
  if constexpr (kIsComplex<T>) form.u = solver.t();
  for (const Group<T> group : groups) {
    auto scaling = Load(solver.t(), n, group, static_cast<const S*>(problem.a));
    solver.Permute();
    const V balanced_unit = problem.scale ? solver.Balance() : Splat<V>(1);
    const V status = scaling.Status(solver.Decompose());
    group.Store(problem.status, status);
    ReadEigenvalues(solver.t(), n, values.data());
    if constexpr (!kIsComplex<T>) {
      if (with_vectors) TriangularizePairs(solver.t(), n, values.data(), form.u, rotations.data());
    }
    for (const bool left : {true, false}) {
      if (!(left ? problem.with_left : problem.with_right)) continue;
      FindEigenvectors(form, left, vectors.view(), work.data());
      Save(static_cast<Result*>(left ? problem.left : problem.right), group, vectors.view(), n, n,
           status);
    }
    for (int k = 0; k < n; ++k) values[k] = values[k] * balanced_unit * scaling.unit + C{};
    Save(static_cast<Result*>(problem.values), group, Matrix<C>{values.data(), n}, 1, n, status);
    const Mask<V> doubtful = solver.BalanceIsDoubtful(balanced_unit) & (status == V{});
    if (!with_vectors || !Any<V>(doubtful)) continue;
    V flags = Select(doubtful, Splat<V>(1), V{});
    for (int lane = 0; lane <= group.last_lane; ++lane) {
      if (LaneAt(flags, lane) != 0) RecheckEig(problem, pool, group.Member(lane), 1);
    }
  }
}

}  // namespace

template <>
void HessenbergInLanes<kIsa>(const HessenbergProblem& problem, ThreadPool& pool) {
  WithElement(problem.dtype, [&]<class S>() {
    ForEachShare<Lanes<S>>(pool, problem.batch, HessenbergNanoseconds(problem.dtype, problem.n),
                           [&](auto groups) { Hessenberg<S>(problem, groups); });
  });
}

template <>
void SchurInLanes<kIsa>(const SchurProblem& problem, ThreadPool& pool) {
  WithElement(problem.dtype, [&]<class S>() {
    ForEachShare<Lanes<S>>(pool, problem.batch, SchurNanoseconds(problem.dtype, problem.n),
                           [&](auto groups) { Schur<S>(problem, groups); });
  });
}

template <>
void EigInLanes<kIsa>(const EigProblem& problem, ThreadPool& pool) {
  WithElement(problem.dtype, [&]<class S>() {
    ForEachShare<Lanes<S>>(pool, problem.batch, SchurNanoseconds(problem.dtype, problem.n),
                           [&](auto groups) { Eig<S>(problem, pool, groups); });
  });
}

}  // namespace jaxkernels
