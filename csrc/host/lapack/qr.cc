#include "host/decompositions.h"
#include "host/float_mode.h"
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
constexpr auto kOrgqrRoutine = RoutineFor<S>(scipy_LAPACKE_sorgqr_work, scipy_LAPACKE_dorgqr_work,
                                             scipy_LAPACKE_cungqr_work, scipy_LAPACKE_zungqr_work);
template <class S>
constexpr auto kOrmqrRoutine = RoutineFor<S>(scipy_LAPACKE_sormqr_work, scipy_LAPACKE_dormqr_work,
                                             scipy_LAPACKE_cunmqr_work, scipy_LAPACKE_zunmqr_work);

// Calls routine(work, size), which applies `count` reflectors to `vectors` vectors. Given the least
// workspace, it applies them one by one.
template <class S, class Routine>
void RunReflections(const char* name, int count, int vectors, bool blocked, int threads,
                    const Routine& routine) {
  const BlasLease lease(threads);
  if (count > kLapackBlock) CheckedWorkspace(BlockedWorkspace(vectors));
  if (blocked && BlockedWorkspace(vectors) < INT_MAX) {
    RunWithWorkspace<S>(name, routine);
  } else {
    Checked(name, routine(Scratch<S>(vectors).data(), vectors));
  }
}

// Copies R out of the columns that LAPACK has factored.
template <class S>
void ExtractR(const QrProblem& problem, ThreadPool& pool, S* r, const S* columns) {
  const int64_t m = problem.m, n = problem.n;
  ForEachBand(pool, problem.r_rows, n, [&](int64_t first, int64_t stop) {
    if (first < n) {
      TransposeBlock(r + first * n + first, n, columns + first * m + first, m, n - first,
                     stop - first, sizeof(S));
    }
    for (int64_t i = first; i < stop; ++i) std::fill_n(r + i * n, std::min(i, n), S{});
  });
}

template <class S>
void Factor(const QrProblem& problem, ThreadPool& pool, int64_t member, int threads) {
  const int64_t m = problem.m, n = problem.n, k = problem.k, p = problem.q_columns;
  const Scratch<S> columns(m * std::max(n, p)), tau(k);
  Transpose(pool, columns.data(), static_cast<const S*>(problem.a) + member * m * n, m, n);

  if (problem.goal == QrGoal::kQ) {
    std::copy_n(static_cast<const S*>(problem.given_tau) + member * k, k, tau.data());
  } else {
    {
      // OpenBLAS's norms count subnormals in any mode. Flushed in the rescaling that follows,
      // a column of them would give a reflector of 0 / 0.
      const FloatMode mode(/*flush=*/false);
      RunReflections<S>("geqrf", k, n, /*blocked=*/true, threads, [&](S* work, int size) {
        return JK_LAPACK(S, geqrf)(LAPACK_COL_MAJOR, m, n, columns.data(), m, tau.data(), work,
                                   size);
      });
    }
    S* const r = static_cast<S*>(problem.r) + member * problem.r_rows * n;
    if (problem.goal == QrGoal::kReflectors) {
      Transpose(pool, r, columns.data(), n, m);
      std::copy_n(tau.data(), k, static_cast<S*>(problem.tau) + member * k);
    } else {
      ExtractR(problem, pool, r, columns.data());
    }
  }
  if (p == 0) return;
  RunReflections<S>("orgqr", k, p, /*blocked=*/true, threads, [&](S* work, int size) {
    return kOrgqrRoutine<S>(LAPACK_COL_MAJOR, m, p, k, columns.data(), m, tau.data(), work, size);
  });
  Transpose(pool, static_cast<S*>(problem.q) + member * m * p, columns.data(), p, m);
}

template <class S>
void Multiply(const QProductProblem& problem, ThreadPool& pool, int64_t begin, int64_t end,
              int threads) {
  const int64_t m = problem.m, n = problem.n, k = problem.k;
  const int64_t rows = problem.rows, columns = problem.columns, area = rows * columns;
  const int vectors = problem.left ? columns : rows;
  const Scratch<S> reflectors(m * k), x(area);
  for (int64_t i = begin, loaded = -1; i < end; ++i) {
    if (const int64_t entry = problem.reflectors.Entry(i); entry != loaded) {
      TransposeBlock(reflectors.data(), m, problem.reflectors.As<S>() + entry * m * n, n, m, k,
                     sizeof(S));
      loaded = entry;
    }
    Transpose(pool, x.data(), static_cast<const S*>(problem.b) + i * area, rows, columns);
    const auto multiply = [&](S* work, int size) {
      return kOrmqrRoutine<S>(LAPACK_COL_MAJOR, problem.left ? 'L' : 'R',
                              !problem.adjoint ? 'N'
                              : kIsComplex<S>  ? 'C'
                                               : 'T',
                              rows, columns, k, reflectors.data(), m,
                              problem.tau.As<S>() + problem.tau.Entry(i) * k, x.data(), rows, work,
                              size);
    };
    const bool blocked = vectors >= kFewestForBlockReflectors;
    RunReflections<S>("ormqr", k, vectors, blocked, blocked ? threads : 1, multiply);
    Transpose(pool, static_cast<S*>(problem.x) + i * area, x.data(), columns, rows);
  }
}

}  // namespace

void QrWithLapack(const QrProblem& problem, ThreadPool& pool) {
  if (problem.m == 0) return;
  const double area = 1.0 * problem.m * std::max(problem.n, problem.q_columns);
  const double cost = Nanoseconds(problem.dtype, 8 * area, 2 * area * problem.k);
  WithElement(problem.dtype, [&]<class S>() {
    ForEachLapackShare(pool, problem.batch, std::sqrt(area) / kThreadedOrderDivisor, cost,
                       [&](int64_t begin, int64_t end, int threads) {
                         for (int64_t i = begin; i < end; ++i) Factor<S>(problem, pool, i, threads);
                       });
  });
}

void MultiplyByQWithLapack(const QProductProblem& problem, ThreadPool& pool) {
  const double area = 1.0 * problem.rows * problem.columns;
  const double cost =
      Nanoseconds(problem.dtype, 4 * (area + 1.0 * problem.m * problem.k), 2 * area * problem.k);
  WithElement(problem.dtype, [&]<class S>() {
    ForEachLapackShare(pool, problem.batch, std::sqrt(area) / kThreadedOrderDivisor, cost,
                       [&](int64_t begin, int64_t end, int threads) {
                         Multiply<S>(problem, pool, begin, end, threads);
                       });
  });
}

}  // namespace jaxkernels
