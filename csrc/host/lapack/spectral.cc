#include "algorithms/core/status.h"
#include "algorithms/steps/hermitian.h"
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

// Scales finite entries so that the largest is near 1, and returns the factor that undoes it.
// LAPACK scales only as far as it must with subnormals, which may be flushed here.
template <class S>
ScalarOf<S> Normalize(S* a, int64_t count) {
  using Real = ScalarOf<S>;
  constexpr int kChains = 8;
  Real chains[kChains] = {};
  for (int64_t i = 0; i < count; i += kChains) {
    for (int j = 0; j < kChains; ++j) {
      chains[j] = Max(chains[j], AbsMax(a[std::min(i + j, count - 1)]));
    }
  }
  const Real unit = PowerOfTwoBelow(*std::max_element(chains, chains + kChains));
  const Real scale = InversePowerOfTwo(unit);
  for (int64_t i = 0; i < count; ++i) a[i] = a[i] * scale;
  return unit;
}

// OpenBLAS's own threads can produce subnormals, and its norms count them. Flushed on this thread,
// a column of them would give a reflector of 0 / 0.
FloatMode ModeFor(int threads) { return FloatMode(/*flush=*/threads == 1); }

// Writes the lower triangle of the Hermitian matrix by columns, and zeros above it.
template <class S>
void CopyHermitian(const EighProblem& problem, ThreadPool& pool, S* to, const S* from) {
  const int64_t n = problem.n;
  ForEachBand(pool, n, n, [&](int64_t first, int64_t stop) {
    if (problem.lower || problem.symmetrize) {
      TransposeBlock(to + first * n + first, n, from + first * n + first, n, n - first,
                     stop - first, sizeof(S));
    }
    for (int64_t j = first; j < stop; ++j) {
      S* const column = to + j * n;
      const S* const row = from + j * n;
      if (problem.symmetrize) {
        for (int64_t i = j + 1; i < n; ++i) column[i] = HermitianMean(column[i], row[i]);
      } else if (!problem.lower) {
        for (int64_t i = j + 1; i < n; ++i) column[i] = Conj(row[i]);
      }
      column[j] = FromParts<S>(Re(row[j]));
      std::fill_n(column, j, S{});
    }
  });
}

// The eigenvectors of a tridiagonal matrix, by columns. Returns whether LAPACK converged.
template <class S>
bool Stedc(int n, ScalarOf<S>* d, ScalarOf<S>* e, S* z) {
  using Real = ScalarOf<S>;
  constexpr auto kRoutine =
      RoutineFor<Real>(scipy_LAPACKE_sstedc_work, scipy_LAPACKE_dstedc_work, nullptr, nullptr);
  const int size = CheckedWorkspace((n + 4.0) * n + 1), integer_size = 5 * n + 3;
  const Scratch<Real> work(size);
  const Scratch<lapack_int> integers(integer_size);
  Real* const real_z = reinterpret_cast<Real*>(z);
  const int info = kRoutine(LAPACK_COL_MAJOR, 'I', n, d, e, real_z, n, work.data(), size,
                            integers.data(), integer_size);
  for (int64_t i = int64_t{n} * n - 1; kIsComplex<S> && i >= 0; --i) {
    z[i] = FromParts<S>(real_z[i]);
  }
  return Checked("stedc", info) == 0;
}

// The steps of LAPACK's syevd, which would apply the reflectors in blocks too narrow for a large
// matrix. `z` gets the vectors by columns, unless it is null. Returns whether LAPACK converged.
template <class S>
bool Diagonalize(S* a, int n, ScalarOf<S>* values, S* z, int threads) {
  using Real = ScalarOf<S>;
  constexpr auto kReduce = RoutineFor<S>(scipy_LAPACKE_ssytrd_work, scipy_LAPACKE_dsytrd_work,
                                         scipy_LAPACKE_chetrd_work, scipy_LAPACKE_zhetrd_work);
  constexpr auto kValues =
      RoutineFor<Real>(scipy_LAPACKE_ssterf_work, scipy_LAPACKE_dsterf_work, nullptr, nullptr);
  const int block = ReflectorBlock(n), size = CheckedWorkspace(1.0 * n * block);
  const Scratch<Real> e(n);
  const Scratch<S> tau(n), triangle(block * block), work(size);
  const BlasLease lease(threads);
  const FloatMode mode = ModeFor(threads);
  Checked("sytrd",
          kReduce(LAPACK_COL_MAJOR, 'L', n, a, n, values, e.data(), tau.data(), work.data(), size));
  if (z == nullptr) return Checked("sterf", kValues(n, values, e.data())) == 0;
  if (!Stedc(n, values, e.data(), z)) return false;
  for (int end = n - 1; end > 0; end -= block) {
    const int first = std::max(end - block, 0), count = end - first, rows = n - 1 - first;
    const S* const v = a + int64_t{first} * n + first + 1;
    Checked("larft", JK_LAPACK(S, larft)(LAPACK_COL_MAJOR, 'F', 'C', rows, count, v, n, &tau[first],
                                         triangle.data(), block));
    Checked("larfb", JK_LAPACK(S, larfb)(LAPACK_COL_MAJOR, 'L', 'N', 'F', 'C', rows, n, count, v, n,
                                         triangle.data(), block, z + first + 1, n, work.data(), n));
  }
  return true;
}

template <class S>
int32_t Eigh(const EighProblem& problem, ThreadPool& pool, int64_t member, int threads) {
  const int64_t n = problem.n, area = n * n, vector_area = problem.with_vectors ? area : 0;
  auto* const values = static_cast<ScalarOf<S>*>(problem.values) + member * n;
  S* const vectors = static_cast<S*>(problem.vectors) + member * vector_area;
  const auto fail = [&](int32_t status) {
    std::fill_n(values, n, NAN);
    std::fill_n(vectors, vector_area, AllNaN<S>());
    return status;
  };
  const Scratch<S> a(area), z(vector_area);
  CopyHermitian(problem, pool, a.data(), static_cast<const S*>(problem.a) + member * area);
  if (!IsFinite(FindExtreme(a.data(), area))) return fail(kStatusNonFinite);
  const ScalarOf<S> unit = Normalize(a.data(), area);
  if (!Diagonalize(a.data(), n, values, problem.with_vectors ? z.data() : nullptr, threads)) {
    return fail(kStatusUnconverged);
  }
  for (int64_t i = 0; i < n; ++i) values[i] *= unit;
  if (problem.with_vectors) Transpose(pool, vectors, z.data(), n, n);
  return 0;
}

// For a matrix with m >= n, all by columns. Returns whether LAPACK converged.
template <class S>
bool Gesdd(S* a, int m, int n, int u_columns, ScalarOf<S>* values, S* u, S* vh, int threads) {
  const char job = u_columns == 0 ? 'N' : u_columns == n ? 'S' : 'A';
  const double squares = job == 'N' ? 0 : n * std::max(5.0 * n, kIsComplex<S> ? 2.0 * (m + n) : 0);
  const int real_size = CheckedWorkspace(squares + 7.0 * n);
  // A much taller matrix goes through QR first, so only a full U applies blocks to m vectors.
  CheckedWorkspace(squares + BlockedWorkspace(job == 'A' ? m + 3.0 * n : 3.0 * n));
  const Scratch<ScalarOf<S>> reals(kIsComplex<S> ? real_size : 0);
  const Scratch<lapack_int> integers(size_t{8} * n);
  const auto routine = [&](S* work, int size) {
    if constexpr (kIsComplex<S>) {
      return JK_LAPACK(S, gesdd)(LAPACK_COL_MAJOR, job, m, n, a, m, values, u, m, vh, n, work, size,
                                 reals.data(), integers.data());
    } else {
      return JK_LAPACK(S, gesdd)(LAPACK_COL_MAJOR, job, m, n, a, m, values, u, m, vh, n, work, size,
                                 integers.data());
    }
  };
  const BlasLease lease(threads);
  const FloatMode mode = ModeFor(threads);
  return RunWithWorkspace<S>("gesdd", routine) == 0;
}

template <class S>
void FillIdentity(S* a, int64_t rows, int64_t columns) {
  std::fill_n(a, rows * columns, S{});
  for (int64_t i = 0; i < std::min(rows, columns); ++i) a[i * columns + i] = FromParts<S>(1);
}

template <class S>
int32_t Svd(const SvdProblem& problem, ThreadPool& pool, int64_t member, int threads) {
  const int64_t m = problem.m, n = problem.n, k = std::min(m, n);
  const int64_t p = problem.u_columns, q = problem.vh_rows;
  const S* const given = static_cast<const S*>(problem.a) + member * m * n;
  auto* const values = static_cast<ScalarOf<S>*>(problem.values) + member * k;
  S* const u = static_cast<S*>(problem.u) + member * m * p;
  S* const vh = static_cast<S*>(problem.vh) + member * q * n;
  const auto fail = [&](int32_t status) {
    std::fill_n(values, k, NAN);
    std::fill_n(u, m * p, AllNaN<S>());
    std::fill_n(vh, q * n, AllNaN<S>());
    return status;
  };
  if (k == 0) {
    FillIdentity(u, m, p);
    FillIdentity(vh, q, n);
    return 0;
  }
  if (!IsFinite(FindExtreme(given, m * n))) return fail(kStatusNonFinite);

  // LAPACK is faster on tall matrices. Read by columns, a wide one is its own tall transpose, whose
  // factors are those wanted, exchanged.
  const bool tall = m > n;
  const Scratch<S> a(m * n), u_by_columns(tall ? m * p : 0), vh_by_columns(tall ? q * n : 0);
  if (tall) {
    Transpose(pool, a.data(), given, m, n);
  } else {
    std::copy_n(given, m * n, a.data());
  }
  const ScalarOf<S> unit = Normalize(a.data(), m * n);
  const bool converged =
      tall ? Gesdd(a.data(), m, n, p, values, u_by_columns.data(), vh_by_columns.data(), threads)
           : Gesdd(a.data(), n, m, q, values, vh, u, threads);
  if (!converged) return fail(kStatusUnconverged);
  for (int64_t i = 0; i < k; ++i) values[i] *= unit;
  if (tall && p > 0) {
    Transpose(pool, u, u_by_columns.data(), p, m);
    Transpose(pool, vh, vh_by_columns.data(), n, q);
  }
  return 0;
}

}  // namespace

void EighWithLapack(const EighProblem& problem, ThreadPool& pool) {
  const double area = 1.0 * problem.n * problem.n;
  const double cost = Nanoseconds(problem.dtype, 200 * area, 4 * area * problem.n);
  WithElement(problem.dtype, [&]<class S>() {
    ForEachLapackShare(pool, problem.batch, problem.n, cost,
                       [&](int64_t begin, int64_t end, int threads) {
                         for (int64_t i = begin; i < end; ++i) {
                           problem.status[i] = Eigh<S>(problem, pool, i, threads);
                         }
                       });
  });
}

void SvdWithLapack(const SvdProblem& problem, ThreadPool& pool) {
  const double area = 1.0 * problem.m * problem.n, k = std::min(problem.m, problem.n);
  const double cost = Nanoseconds(problem.dtype, 8 * area + 400 * k * k, 8 * area * k);
  WithElement(problem.dtype, [&]<class S>() {
    ForEachLapackShare(pool, problem.batch, std::sqrt(area), cost,
                       [&](int64_t begin, int64_t end, int threads) {
                         for (int64_t i = begin; i < end; ++i) {
                           problem.status[i] = Svd<S>(problem, pool, i, threads);
                         }
                       });
  });
}

}  // namespace jaxkernels
