#include <atomic>

#include "algorithms/core/status.h"
#include "algorithms/steps/hermitian.h"
#include "host/factorizations.h"
#include "host/lapack/layout.h"
#include "host/lapack/openblas.h"
#include "host/lapack/threads.h"
#include "host/lapack/workspace.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

// The columns of row `i` that lie in the triangle.
struct Span {
  int64_t begin, end;
};
Span Triangle(const CholeskyProblem& problem, int64_t i) {
  return problem.lower ? Span{0, i + 1} : Span{i, problem.n};
}

// Copies the triangle, clears the rest, and returns whether the input was finite.
template <class S>
bool CopyTriangle(const CholeskyProblem& problem, ThreadPool& pool, S* to, const S* from) {
  const int64_t n = problem.n;
  std::atomic<bool> finite = true;
  ForEachBand(pool, n, n, [&](int64_t first, int64_t stop) {
    if (problem.symmetrize) {
      const int64_t begin = Triangle(problem, first).begin, end = Triangle(problem, stop - 1).end;
      TransposeBlock(to + first * n + begin, n, from + begin * n + first, n, end - begin,
                     stop - first, sizeof(S));
    }
    for (int64_t i = first; i < stop; ++i) {
      const auto [begin, end] = Triangle(problem, i);
      S* const row = to + i * n;
      if (problem.symmetrize) {
        for (int64_t j = begin; j < end; ++j) row[j] = HermitianMean(from[i * n + j], row[j]);
      } else {
        std::copy(from + i * n + begin, from + i * n + end, row + begin);
      }
      row[i] = FromParts<S>(Re(from[i * n + i]));
      std::fill(row, row + begin, S{});
      std::fill(row + end, row + n, S{});
      if (!IsFinite(FindExtreme(row + begin, end - begin))) finite = false;
    }
  });
  return finite;
}

template <class S>
int32_t Factor(const CholeskyProblem& problem, ThreadPool& pool, S* factor, const S* a,
               int threads) {
  const int64_t n = problem.n;
  int32_t status = kStatusNonFinite;
  if (CopyTriangle(problem, pool, factor, a)) {
    // LAPACK sees the transpose, and the factor of the transpose is the transposed factor.
    const BlasLease lease(threads);
    status = Checked(
        "potrf", JK_LAPACK(S, potrf)(LAPACK_COL_MAJOR, problem.lower ? 'U' : 'L', n, factor, n));
  }
  // OpenBLAS lets a pivot pass that overflow has made NaN.
  for (int64_t i = 0; i < n && status == 0; ++i) {
    if (!(Re(factor[i * n + i]) > 0)) status = i + 1;
  }
  for (int64_t i = 0; i < n && status != 0; ++i) {
    const auto [begin, end] = Triangle(problem, i);
    std::fill(factor + i * n + begin, factor + i * n + end, AllNaN<S>());
  }
  return status;
}

}  // namespace

void CholeskyWithLapack(const CholeskyProblem& problem, ThreadPool& pool) {
  const int64_t area = int64_t{problem.n} * problem.n;
  const double cost = Nanoseconds(problem.dtype, 4.0 * area, problem.n / 6.0 * area);
  WithElement(problem.dtype, [&]<class S>() {
    ForEachLapackShare(
        pool, problem.batch, problem.n, cost, [&](int64_t begin, int64_t end, int threads) {
          for (int64_t i = begin; i < end; ++i) {
            problem.status[i] = Factor(problem, pool, static_cast<S*>(problem.factor) + i * area,
                                       static_cast<const S*>(problem.a) + i * area, threads);
          }
        });
  });
}

}  // namespace jaxkernels
