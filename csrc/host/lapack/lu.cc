#include "algorithms/steps/lu.h"

#include "algorithms/steps/determinant.h"
#include "host/factorizations.h"
#include "host/lapack/layout.h"
#include "host/lapack/openblas.h"
#include "host/lapack/threads.h"
#include "host/lapack/workspace.h"
#include "host/scratch.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

// Factors `a` into the columns of `lu`, with pivots counted from 0, and returns the status.
template <class S>
int32_t Factor(ThreadPool& pool, S* lu, int32_t* pivots, const S* a, int m, int n, int threads) {
  const int steps = std::min(m, n);
  const Extreme extreme = FindExtreme(a, int64_t{m} * n);
  if (extreme == Extreme::kOrdinary) {
    Transpose(pool, lu, a, m, n);
    const BlasLease lease(threads);
    const int status = Checked("getrf", JK_LAPACK(S, getrf)(LAPACK_COL_MAJOR, m, n, lu, m, pivots));
    for (int i = 0; i < steps; ++i) pivots[i] = SafePivot(pivots[i] - 1, i, m);
    return status;
  }
  // OpenBLAS multiplies by reciprocals, which underflow for huge pivots, and skips work that would
  // spread a NaN. Such matrices are rare, so they take our own algorithm, unvectorised.
  // That numbers the rows in floating point.
  Require(!IsFinite(extreme) || m <= 2 / Limits<RealOf<S>>::kEpsilon,
          "a float32 matrix with entries near the largest float may have at most 2^24 rows");
  const Scratch<S> rows(int64_t{m} * n);
  const Scratch<RealOf<S>> chosen(steps);
  std::copy_n(a, int64_t{m} * n, rows.data());
  const auto status = static_cast<int32_t>(BlockedLu(rows.data(), n, m, n, chosen.data()));
  Transpose(pool, lu, rows.data(), m, n);
  for (int i = 0; i < steps; ++i) pivots[i] = SafePivot(static_cast<int>(chosen[i]), i, m);
  return IsFinite(extreme) ? status : kStatusNonFinite;
}

template <class S>
void SolveWithColumns(const LuProblem& problem, ThreadPool& pool, S* lu, int32_t* pivots,
                      const S* b, S* x) {
  Sweeps sweeps = LuSweeps(false, false);
  sweeps.forward.transpose = sweeps.backward.transpose = true;  // `lu` is stored by columns.
  RunSubstitution({problem.dtype, 1, problem.n, problem.k, false, sweeps, {lu}, {pivots}, b, x},
                  pool);
}

template <class S>
void RunMember(const LuProblem& problem, ThreadPool& pool, int64_t member, int threads) {
  const int m = problem.m, n = problem.n, steps = std::min(m, n);
  const int64_t area = int64_t{m} * n, rhs_area = int64_t{n} * problem.k;
  const Scratch<S> lu(area);
  const Scratch<int32_t> pivots(steps);
  int32_t status = Factor(pool, lu.data(), pivots.data(),
                          static_cast<const S*>(problem.a) + member * area, m, n, threads);
  S* const out = static_cast<S*>(problem.out);
  const auto determinant = [&] {
    return DeterminantOfLu(Matrix<S>{lu.data(), n}, pivots.data(), n);
  };
  switch (problem.goal) {
    case LuGoal::kFactors:
      Transpose(pool, out + member * area, lu.data(), n, m);
      std::copy_n(pivots.data(), steps, problem.pivots + member * steps);
      break;
    case LuGoal::kSolve: {
      const S* b = static_cast<const S*>(problem.b) + member * rhs_area;
      if (!IsFinite(FindExtreme(b, rhs_area))) status = kStatusNonFinite;
      SolveWithColumns(problem, pool, lu.data(), pivots.data(), b, out + member * rhs_area);
      break;
    }
    case LuGoal::kInverse: {
      S* x = out + member * area;
      std::fill_n(x, area, S{});
      for (int64_t i = 0; i < n; ++i) x[i * n + i] = FromParts<S>(1);
      SolveWithColumns(problem, pool, lu.data(), pivots.data(), x, x);
      break;
    }
    case LuGoal::kDet:
      out[member] = determinant().Value();
      return;
    case LuGoal::kSlogdet: {
      const Determinant<S> product = determinant();
      out[member] = product.Sign();
      static_cast<RealOf<S>*>(problem.logabsdet)[member] = product.LogAbs();
      return;
    }
  }
  problem.status[member] = status;
}

}  // namespace

void LuWithLapack(const LuProblem& problem, ThreadPool& pool) {
  const int steps = std::min(problem.m, problem.n);
  const double area = 1.0 * problem.m * problem.n;
  const double cost = Nanoseconds(problem.dtype, 8 * area, area * (steps / 3.0 + problem.k));
  WithElement(problem.dtype, [&]<class S>() {
    ForEachLapackShare(pool, problem.batch, steps, cost,
                       [&](int64_t begin, int64_t end, int threads) {
                         for (int64_t i = begin; i < end; ++i)
                           RunMember<S>(problem, pool, i, threads);
                       });
  });
}

}  // namespace jaxkernels
