// Substitution with large matrices, by BLAS on panels of right-hand sides.
#include "algorithms/steps/substitution.h"

#include "host/factorizations.h"
#include "host/lapack/layout.h"
#include "host/lapack/openblas.h"
#include "host/lapack/threads.h"
#include "host/scratch.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

// BLAS multiplies by reciprocals of the diagonal, which underflow for huge entries; and it passes
// over zeros of x, which would hide a singular or non-finite matrix.
template <class S>
bool DiagonalSuitsBlas(Matrix<S> a, int n) {
  for (int i = 0; i < n; ++i) {
    const RealOf<S> size = Abs1(a(i, i));
    if (!(size > 0 && size < Limits<RealOf<S>>::kMax / 256)) return false;
  }
  return true;
}

template <class S>
void SweepWithBlas(const Sweep& sweep, bool forward, Matrix<S> a, Matrix<S> x, int n, int k,
                   int threads) {
  if (!sweep.active) return;
  // In BLAS's column order the matrix is A^T, and x is X if its columns are contiguous, else X^T.
  const bool left = x.row_stride == 1;
  const auto triangle = forward != sweep.transpose ? CblasUpper : CblasLower;
  const bool transpose = left != sweep.transpose, conjugate = kIsComplex<S> && sweep.conjugate;
  const auto operation = conjugate ? (transpose ? CblasConjTrans : CblasConjNoTrans)
                                   : (transpose ? CblasTrans : CblasNoTrans);
  const auto diagonal = sweep.unit ? CblasUnit : CblasNonUnit;
  const S one = FromParts<S>(1);
  const BlasLease lease(threads);
  if (k == 1) {
    JK_BLAS(S, trsv)(CblasColMajor, triangle, operation, diagonal, n, a.data, n, x.data, 1);
  } else {
    JK_BLAS(S, trsm)(CblasColMajor, left ? CblasLeft : CblasRight, triangle, operation, diagonal,
                     left ? n : k, left ? k : n, BlasScalar(one), a.data, n, x.data, left ? n : k);
  }
}

// Solves for right-hand sides [first, first + count), numbered through the batch.
template <class S>
void SolvePanel(const SubstitutionProblem& problem, int64_t first, int count, int threads) {
  const int n = problem.n, k = problem.k;
  const Sweeps& sweeps = problem.sweeps;
  const int64_t member = first / k;
  const S* const b = static_cast<const S*>(problem.b);
  S* const out = static_cast<S*>(problem.x);

  // Contiguous right-hand sides are solved where they will stay; others are gathered by rows.
  const Scratch<S> gathered(problem.Contiguous() ? 0 : int64_t{n} * count);
  const Matrix<S> x =
      problem.Contiguous() ? Matrix<S>{out + first * n, 1, n} : Matrix<S>{gathered.data(), count};
  const auto for_each_run = [&](auto copy) {
    for (int done = 0, run; done < count; done += run) {
      const int64_t column = (first + done) % k, start = (first + done - column) * n + column;
      run = std::min<int64_t>(count - done, k - column);
      for (int i = 0; i < n; ++i) copy(&x(i, done), start + int64_t{i} * k, run);
    }
  };
  const auto exchange = [&](int i) {
    const int32_t* pivots = problem.pivots.As<int32_t>() + problem.pivots.Entry(member) * n;
    const int other = SafePivot(pivots[i], i, n);
    for (int j = 0; j < count && other != i; ++j) Exchange(x(i, j), x(other, j));
  };

  if (!problem.Contiguous()) {
    for_each_run([&](S* row, int64_t at, int run) { std::copy_n(b + at, run, row); });
  } else if (b != out) {
    std::copy_n(b + first * n, int64_t{n} * count, x.data);
  }
  for (int i = 0; i < n && sweeps.pivoting == Pivoting::kBefore; ++i) exchange(i);
  const Matrix<S> a{problem.a.As<S>() + problem.a.Entry(member) * n * n, n};
  const auto divides = [](const Sweep& sweep) { return sweep.active && !sweep.unit; };
  if ((divides(sweeps.forward) || divides(sweeps.backward)) && !DiagonalSuitsBlas(a, n)) {
    Substitute(sweeps, a, x, n, count);
  } else {
    SweepWithBlas(sweeps.forward, true, a, x, n, count, threads);
    SweepWithBlas(sweeps.backward, false, a, x, n, count, threads);
  }
  for (int i = n - 1; i >= 0 && sweeps.pivoting == Pivoting::kAfter; --i) exchange(i);
  if (!problem.Contiguous()) {
    for_each_run([&](const S* row, int64_t at, int run) { std::copy_n(row, run, out + at); });
  }
}

}  // namespace

void SubstituteWithBlas(const SubstitutionProblem& problem, ThreadPool& pool) {
  const int64_t repeats = problem.Repeats(), columns = repeats * problem.k;
  const int64_t runs = problem.batch / repeats;
  // Each panel packs the matrix anew, so panels are wide. If that leaves too few for XLA's threads,
  // BLAS uses its own.
  const int threads = AvailableThreads(pool);
  const bool few = runs < threads && columns > 1;
  const int64_t widest = kBlasPanelColumns * (few ? threads : 1);
  const int64_t panels = (columns + widest - 1) / widest, width = (columns + panels - 1) / panels;
  const double area = 1.0 * problem.n * problem.n;
  const double cost = few ? 0 : Nanoseconds(problem.dtype, area, area / 2 * width);
  WithElement(problem.dtype, [&]<class S>() {
    ParallelFor(pool, runs * panels, cost, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t first = item % panels * width;
        SolvePanel<S>(problem, item / panels * columns + first, std::min(width, columns - first),
                      few ? threads : 1);
      }
    });
  });
}

}  // namespace jaxkernels
