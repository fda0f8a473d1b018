#include "host/schur.h"

#include "algorithms/core/scaling.h"
#include "algorithms/steps/balancing.h"
#include "algorithms/steps/schur_block.h"
#include "host/lapack/layout.h"
#include "host/lapack/openblas.h"
#include "host/lapack/threads.h"
#include "host/lapack/workspace.h"
#include "host/scratch.h"
#include "host/tuning.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

template <class S>
ScalarOf<S> LargestPart(const S* a, int64_t count) {
  ScalarOf<S> largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = Max(largest, AbsMax(a[i]));
  return largest;
}

template <class S>
bool AllFinite(const Scratch<S>& a, int64_t count) {
  return IsFinite(FindExtreme(a.data(), count));
}

// Copies a finite matrix into columns, divided by its WorkingUnit, which it returns. LAPACK scales
// only as far as it must with subnormals, which are flushed here.
template <class S>
ScalarOf<S> LoadScaled(ThreadPool& pool, S* to, const S* from, int64_t n) {
  using Real = ScalarOf<S>;
  Transpose(pool, to, from, n, n);
  const Real unit = WorkingUnit(LargestPart(to, n * n)), scale = InversePowerOfTwo(unit);
  for (int64_t i = 0; i < n * n; ++i) to[i] = to[i] * scale;
  return unit;
}

// Multiplies the upper Hessenberg part of a matrix stored by columns.
template <class S>
void ScaleHessenberg(S* a, int64_t n, ScalarOf<S> factor) {
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < std::min(j + 2, n); ++i) a[j * n + i] = a[j * n + i] * factor;
  }
}

// Calls routine(work, size), and returns whether it converged.
template <class S, class Routine>
bool Run(const char* name, int threads, const Routine& routine) {
  const BlasLease lease(threads);
  return RunWithWorkspace<S>(name, routine) == 0;
}

template <class S>
void Hessenberg(const HessenbergProblem& problem, ThreadPool& pool, int64_t member, int threads) {
  const int64_t n = problem.n, area = n * n;
  const S* const given = static_cast<const S*>(problem.a) + member * area;
  S* const h = static_cast<S*>(problem.h) + member * area;
  S* const tau = static_cast<S*>(problem.tau) + member * (n - 1);
  if (!IsFinite(FindExtreme(given, area))) {
    std::fill_n(h, area, AllNaN<S>());
    std::fill_n(tau, n - 1, AllNaN<S>());
    return;
  }
  const Scratch<S> a(area);
  const ScalarOf<S> unit = LoadScaled(pool, a.data(), given, n);
  Run<S>("gehrd", threads, [&](S* work, int size) {
    return JK_LAPACK(S, gehrd)(LAPACK_COL_MAJOR, n, 1, n, a.data(), n, tau, work, size);
  });
  ScaleHessenberg(a.data(), n, unit);
  Transpose(pool, h, a.data(), n, n);
}

template <class S>
int32_t Schur(const SchurProblem& problem, ThreadPool& pool, int64_t member, int threads) {
  const int64_t n = problem.n, area = n * n, vector_area = problem.with_vectors ? area : 0;
  const S* const given = static_cast<const S*>(problem.a) + member * area;
  S* const t = static_cast<S*>(problem.t) + member * area;
  S* const z = static_cast<S*>(problem.z) + member * vector_area;
  const auto fail = [&](int32_t status) {
    std::fill_n(t, area, AllNaN<S>());
    std::fill_n(z, vector_area, AllNaN<S>());
    return status;
  };
  if (!IsFinite(FindExtreme(given, area))) return fail(kStatusNonFinite);
  const Scratch<S> a(area), vectors(vector_area), values(n);
  const Scratch<ScalarOf<S>> reals(n);
  const ScalarOf<S> unit = LoadScaled(pool, a.data(), given, n);
  const char job = problem.with_vectors ? 'V' : 'N';
  const bool converged = Run<S>("gees", threads, [&](S* work, int size) {
    lapack_int selected;
    if constexpr (kIsComplex<S>) {
      return JK_LAPACK(S, gees)(LAPACK_COL_MAJOR, job, 'N', nullptr, n, a.data(), n, &selected,
                                values.data(), vectors.data(), n, work, size, reals.data(),
                                nullptr);
    } else {
      return JK_LAPACK(S, gees)(LAPACK_COL_MAJOR, job, 'N', nullptr, n, a.data(), n, &selected,
                                values.data(), reals.data(), vectors.data(), n, work, size,
                                nullptr);
    }
  });
  if (!converged || !AllFinite(a, area) || !AllFinite(vectors, vector_area)) {
    return fail(kStatusUnconverged);
  }
  ScaleHessenberg(a.data(), n, unit);
  Transpose(pool, t, a.data(), n, n);
  if constexpr (!kIsComplex<S>) {
    for (int64_t k = 0; k + n + 1 < area; k += n + 1) t[k + 1] = KeptOppositeTo(t[k + 1], t[k + n]);
  }
  if (problem.with_vectors) Transpose(pool, z, vectors.data(), n, n);
  return 0;
}

// For a real matrix, LAPACK keeps a conjugate pair's real and imaginary parts in adjacent columns.
template <class S>
void StoreEigenvectors(ThreadPool& pool, Complex<ScalarOf<S>>* to, const S* from,
                       [[maybe_unused]] const ScalarOf<S>* imaginary_values, int64_t n) {
  if constexpr (kIsComplex<S>) {
    Transpose(pool, to, from, n, n);
  } else {
    ForEachBand(pool, n, n, [&](int64_t first, int64_t stop) {
      for (int64_t j = 0; j < n; ++j) {
        const S* const column = from + j * n;
        if (imaginary_values[j] == 0) {
          for (int64_t i = first; i < stop; ++i) to[i * n + j] = {column[i], 0};
          continue;
        }
        for (int64_t i = first; i < stop; ++i) {
          to[i * n + j] = {column[i], column[n + i]};
          to[i * n + j + 1] = {column[i], -column[n + i]};
        }
        ++j;
      }
    });
  }
}

// `scale` is whether balancing scales as well as permutes. Returns whether that may have spoilt the
// eigenvectors.
template <class S>
bool Eig(const EigProblem& problem, ThreadPool& pool, int64_t member, int threads, bool scale) {
  using Real = ScalarOf<S>;
  using C = Complex<Real>;
  const int64_t n = problem.n, area = n * n;
  const int64_t left_area = problem.with_left ? area : 0,
                right_area = problem.with_right ? area : 0;
  const S* const given = static_cast<const S*>(problem.a) + member * area;
  C* const values = static_cast<C*>(problem.values) + member * n;
  C* const left = static_cast<C*>(problem.left) + member * left_area;
  C* const right = static_cast<C*>(problem.right) + member * right_area;
  const auto fail = [&](int32_t status) {
    std::fill_n(values, n, AllNaN<C>());
    std::fill_n(left, left_area, AllNaN<C>());
    std::fill_n(right, right_area, AllNaN<C>());
    problem.status[member] = status;
    return false;
  };
  if (!IsFinite(FindExtreme(given, area))) return fail(kStatusNonFinite);
  const Scratch<S> a(area), vl(left_area), vr(right_area);
  const Scratch<Real> reals(2 * n), factors(n), conditions(n);
  Real* const imaginary = reals.data() + n;
  const Real unit = LoadScaled(pool, a.data(), given, n);
  const char balance = scale ? 'B' : 'P';
  const char left_job = problem.with_left ? 'V' : 'N', right_job = problem.with_right ? 'V' : 'N';
  lapack_int first, last;  // Of the rows that were scaled, counted from 1.
  Real balanced_norm;
  const bool converged = Run<S>("geevx", threads, [&](S* work, int size) {
    if constexpr (kIsComplex<S>) {
      return JK_LAPACK(S, geevx)(LAPACK_COL_MAJOR, balance, left_job, right_job, 'N', n, a.data(),
                                 n, values, vl.data(), n, vr.data(), n, &first, &last,
                                 factors.data(), &balanced_norm, conditions.data(),
                                 conditions.data(), work, size, reals.data());
    } else {
      return JK_LAPACK(S, geevx)(LAPACK_COL_MAJOR, balance, left_job, right_job, 'N', n, a.data(),
                                 n, reals.data(), imaginary, vl.data(), n, vr.data(), n, &first,
                                 &last, factors.data(), &balanced_norm, conditions.data(),
                                 conditions.data(), work, size, nullptr);
    }
  });
  // Unlimited balancing factors can overflow the vectors.
  if (!converged || !AllFinite(vl, left_area) || !AllFinite(vr, right_area)) {
    return fail(kStatusUnconverged);
  }
  problem.status[member] = 0;
  for (int64_t i = 0; i < n; ++i) {
    values[i] = (kIsComplex<S> ? values[i] : C{reals[i], imaginary[i]}) * unit;
    if (i + 1 < first || i + 1 > last) factors[i] = 1;
  }
  if (problem.with_left) StoreEigenvectors(pool, left, vl.data(), imaginary, n);
  if (problem.with_right) StoreEigenvectors(pool, right, vr.data(), imaginary, n);
  const auto [least, greatest] = std::minmax_element(factors.data(), factors.data() + n);
  return left_area + right_area > 0 &&
         ScalingIsDoubtful(*least, *greatest, WorkingUnit(balanced_norm));
}

// As in algorithms/steps/eigenvectors.h, with the products left to BLAS.
template <class S>
bool ResidualsAreSmall(const EigProblem& problem, int64_t member, int threads) {
  using Real = ScalarOf<S>;
  using C = Complex<Real>;
  const int64_t n = problem.n, area = n * n;
  const S* const given = static_cast<const S*>(problem.a) + member * area;
  const C* const values = static_cast<const C*>(problem.values) + member * n;
  const auto squared_norm = [&](const Scratch<C>& x) {
    double sum = 0;
    for (int64_t i = 0; i < area; ++i) sum += AbsSquared(x[i]);
    return sum;
  };
  const Real scale = InversePowerOfTwo(WorkingUnit(LargestPart(given, area)));
  const Scratch<C> a(area), residual(area);
  for (int64_t i = 0; i < area; ++i) a[i] = C{Re(given[i]), Im(given[i])} * scale;
  const double allowed =
      AbsSquared(kEigResidualLimit * n * Limits<Real>::kEpsilon) * squared_norm(a);
  for (const bool left : {true, false}) {
    if (!(left ? problem.with_left : problem.with_right)) continue;
    const C* const vectors =
        static_cast<const C*>(left ? problem.left : problem.right) + member * area;
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        residual[i * n + j] = (left ? Conj(values[j]) : values[j]) * -scale * vectors[i * n + j];
      }
    }
    const C one{1, 0};
    const BlasLease lease(threads);
    JK_BLAS(C, gemm)(CblasRowMajor, left ? CblasConjTrans : CblasNoTrans, CblasNoTrans, n, n, n,
                     &one, a.data(), n, vectors, n, &one, residual.data(), n);
    if (squared_norm(residual) > allowed) return false;
  }
  return true;
}

// Calls body.operator()<S>(member, blas_threads) for each member, which costs about `cubes` n^3.
template <class Problem, class Body>
void ForEachMember(const Problem& problem, ThreadPool& pool, double cubes, const Body& body) {
  const double area = 1.0 * problem.n * problem.n;
  const double cost = Nanoseconds(problem.dtype, 16 * cubes * area, cubes * area * problem.n);
  const int order = problem.n < kSmallestThreadedSchur ? 0 : problem.n;
  WithElement(problem.dtype, [&]<class S>() {
    ForEachLapackShare(pool, problem.batch, order, cost,
                       [&](int64_t begin, int64_t end, int threads) {
                         for (int64_t i = begin; i < end; ++i)
                           body.template operator()<S>(i, threads);
                       });
  });
}

}  // namespace

void HessenbergWithLapack(const HessenbergProblem& problem, ThreadPool& pool) {
  ForEachMember(problem, pool, 4, [&]<class S>(int64_t member, int threads) {
    Hessenberg<S>(problem, pool, member, threads);
  });
}

void SchurWithLapack(const SchurProblem& problem, ThreadPool& pool) {
  ForEachMember(problem, pool, 50, [&]<class S>(int64_t member, int threads) {
    problem.status[member] = Schur<S>(problem, pool, member, threads);
  });
}

void EigWithLapack(const EigProblem& problem, ThreadPool& pool) {
  ForEachMember(problem, pool, 50, [&]<class S>(int64_t member, int threads) {
    if (Eig<S>(problem, pool, member, threads, /*scale=*/true) &&
        !ResidualsAreSmall<S>(problem, member, threads)) {
      Eig<S>(problem, pool, member, threads, /*scale=*/false);
    }
  });
}

}  // namespace jaxkernels
