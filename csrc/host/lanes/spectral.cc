#include "algorithms/bidiagonal.h"
#include "algorithms/cholesky.h"
#include "algorithms/jacobi.h"
#include "algorithms/scaling.h"
#include "algorithms/tridiagonal.h"
#include "host/decompositions.h"
#include "host/lanes/batch.h"
#include "host/lanes/ordering.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

// The iterations are real, so they rotate only the real parts of the vectors. Null if unwanted.
template <class T>
Matrix<RealOf<T>> RealParts(Matrix<T> a, bool wanted) {
  constexpr int kParts = kIsComplex<T> ? 2 : 1;
  return {wanted ? reinterpret_cast<RealOf<T>*>(a.data) : nullptr, a.row_stride * kParts,
          a.column_stride * kParts};
}

// Each solver holds the scratch of one thread. It takes a scaled matrix, which it destroys, and
// returns the lanes that did not converge.
template <class T, class Size>
class EighSolver {
 public:
  using V = RealOf<T>;
  explicit EighSolver(int n)
      : n_(n), e_(n), work_(5 * n), rotations_(RotationLog<V>::kSweeps * n), ordering_(n) {}

  Mask<V> Solve(Matrix<T> a, V* values, bool with_vectors, Matrix<T> vectors) {
    const int n = n_;
    const Reflectors<T> q = Tridiagonalize(a, n, values, e_.data(), work_.data(), &work_[n]);
    if (with_vectors) SetIdentity(vectors, n, n);
    const Matrix<V> z = RealParts(vectors, with_vectors);
    RotationLog<V> log(z, n, rotations_.data());
    const Mask<V> unconverged = DiagonalizeTridiagonal(values, e_.data(), n, log);
    ordering_.Sort(values, /*descending=*/false);
    if (with_vectors) {
      ordering_.PermuteColumns(z, n);
      Reflect(q, 0, n - 1, false, vectors.From(1, 0), n);
    }
    return unconverged;
  }

 private:
  int n_;
  Scratch<V> e_;
  Scratch<T> work_;
  Scratch<Rotation<V>> rotations_;
  Ordering<V> ordering_;
};

template <class T, int kOrder>
class EighSolver<T, Fixed<kOrder>> {
 public:
  explicit EighSolver(int) {}
  JK_INLINE auto Solve(Matrix<T> a, RealOf<T>* values, bool with_vectors, Matrix<T> vectors) {
    return JacobiEigh(a, Fixed<kOrder>{}, values, with_vectors, vectors);
  }
};

template <class T, class Size>
class SvdSolver {
 public:
  using V = RealOf<T>;
  explicit SvdSolver(const SvdProblem& problem)
      : tall_(problem.m >= problem.n),
        m_(Max(problem.m, problem.n)),
        n_(Min(problem.m, problem.n)),
        left_columns_(tall_ ? problem.u_columns : problem.vh_rows),
        e_(n_),
        tau_(2 * n_),
        rotations_(2 * RotationLog<V>::kSweeps * n_),
        ordering_(n_) {}

  // The tall one of A and its transpose is left diag(values) right^T.
  Mask<V> Solve(Matrix<T> a, V* values, bool with_vectors, Matrix<T> u, Matrix<T> vh) {
    const int n = n_;
    const Matrix<T> left = tall_ ? u : vh.Transposed(), right = tall_ ? vh.Transposed() : u;
    const auto [q, p] =
        Bidiagonalize(a.TransposedIf(!tall_), m_, n, values, e_.data(), tau_.data());
    if (with_vectors) {
      SetIdentity(left, m_, left_columns_);
      SetIdentity(right, n, n);
    }
    const Matrix<V> real_left = RealParts(left, with_vectors),
                    real_right = RealParts(right, with_vectors);
    RotationLog<V> left_log(real_left, n, rotations_.data());
    RotationLog<V> right_log(real_right, n, &rotations_[RotationLog<V>::kSweeps * n]);
    const Mask<V> unconverged = DiagonalizeBidiagonal(values, e_.data(), n, left_log, right_log);
    for (int j = 0; j < n; ++j) {
      const V value = values[j];
      values[j] = Abs(value);
      if (!with_vectors || !Any<V>(value < V{})) continue;
      const V sign = Select(value < V{}, Splat<V>(-1), Splat<V>(1));
      for (int i = 0; i < n; ++i) real_right(i, j) *= sign;
    }
    ordering_.Sort(values, /*descending=*/true);
    if (with_vectors) {
      ordering_.PermuteColumns(real_right, n);
      Reflect(p, 0, n - 1, false, right.From(1, 0), n);
      ordering_.PermuteColumns(real_left, n);
      Reflect(q, 0, n, false, left, left_columns_);
    }
    return unconverged;
  }

 private:
  bool tall_;
  int m_, n_, left_columns_;
  Scratch<V> e_;
  Scratch<T> tau_;
  Scratch<Rotation<V>> rotations_;
  Ordering<V> ordering_;
};

template <class T, int kOrder>
class SvdSolver<T, Fixed<kOrder>> {
 public:
  explicit SvdSolver(const SvdProblem&) {}
  JK_INLINE auto Solve(Matrix<T> a, RealOf<T>* values, bool with_vectors, Matrix<T> u,
                       Matrix<T> vh) {
    constexpr Fixed<kOrder> n;
    const auto unconverged = JacobiSvd(a, n, values, with_vectors, u, vh.Transposed());
    For(0, n,
        [&](int i) JK_LAMBDA { For(0, n, [&](int j) JK_LAMBDA { vh(i, j) = Conj(vh(i, j)); }); });
    return unconverged;
  }
};

template <class S, class T, class Rows, class Columns>
JK_INLINE void StoreResult(void* buffer, const auto& group, Matrix<T> result, Rows rows,
                           Columns columns, RealOf<T> status) {
  FillFailed(result, rows, columns, status);
  Unpack(group.In(static_cast<S*>(buffer), rows * columns), columns, result, rows, columns);
}

// `p` is n, or 0 if that is not Fixed and no vectors are wanted.
template <class S, class Size>
void Eigh(const EighProblem& problem, ThreadPool& pool, Size n, Size p) {
  using T = Lanes<S>;
  using V = RealOf<T>;
  const Part part = problem.symmetrize ? Part::kAll : problem.lower ? Part::kLower : Part::kUpper;
  const double cost = Nanoseconds(problem.dtype, 12.0 * n * n, (n + 6.0 * p) * n * n);
  ForEachShare<T>(pool, problem.batch, cost, [=](Groups<T> groups) {
    auto a_storage = MakeLanes<T>(n, n);
    auto vector_storage = MakeLanes<T>(p, n);
    auto value_storage = MakeLanes<V>(OneColumn(n), n);
    const Matrix<T> a = a_storage.view(), vectors = vector_storage.view();
    const Matrix<V> values = value_storage.view();
    EighSolver<T, Size> solver(n);
    for (const Group<T> group : groups) {
      Pack(a, group.In(static_cast<const S*>(problem.a), n * n), n, n, n, part);
      For(0, n, [&](int j) JK_LAMBDA {
        a(j, j) = FromParts<T>(Re(a(j, j)));
        if (part == Part::kAll) {
          For(j + 1, n, [&](int i) JK_LAMBDA { a(i, j) = HermitianMean(a(i, j), a(j, i)); });
        } else if (part == Part::kUpper) {
          For(j + 1, n, [&](int i) JK_LAMBDA { a(i, j) = Conj(a(j, i)); });
        }
      });
      const Scaling<V> scaling = ScaleToWorkingRange</*kLowerOnly=*/true>(a, n, n);
      const V status = scaling.Status(solver.Solve(a, values.data, problem.with_vectors, vectors));
      For(0, n, [&](int j) JK_LAMBDA { values(0, j) *= scaling.unit; });
      StoreResult<ScalarOf<S>>(problem.values, group, values, OneColumn(n), n, status);
      if (problem.with_vectors) StoreResult<S>(problem.vectors, group, vectors, n, n, status);
      group.Store(problem.status, status);
    }
  });
}

// If the sizes are Fixed they are all equal, and `problem.u_columns` says if vectors are wanted.
template <class S, class Size>
void Svd(const SvdProblem& problem, ThreadPool& pool, Size m, Size n, Size k, Size p, Size q) {
  using T = Lanes<S>;
  using V = RealOf<T>;
  const bool with_vectors = problem.u_columns > 0;
  const double area = 1.0 * m * n + 1.0 * m * p + 1.0 * q * n;
  const double cost = Nanoseconds(problem.dtype, 3 * area + 20.0 * k * k, 4 * area * k);
  ForEachShare<T>(pool, problem.batch, cost, [=](Groups<T> groups) {
    auto a_storage = MakeLanes<T>(m, n);
    auto u_storage = MakeLanes<T>(m, p);
    auto vh_storage = MakeLanes<T>(q, n);
    auto value_storage = MakeLanes<V>(OneColumn(k), k);
    const Matrix<T> a = a_storage.view(), u = u_storage.view(), vh = vh_storage.view();
    const Matrix<V> values = value_storage.view();
    SvdSolver<T, Size> solver(problem);
    for (const Group<T> group : groups) {
      Pack(a, group.In(static_cast<const S*>(problem.a), m * n), n, m, n);
      const Scaling<V> scaling = ScaleToWorkingRange</*kLowerOnly=*/false>(a, m, n);
      const V status = scaling.Status(solver.Solve(a, values.data, with_vectors, u, vh));
      For(0, k, [&](int j) JK_LAMBDA { values(0, j) *= scaling.unit; });
      StoreResult<ScalarOf<S>>(problem.values, group, values, OneColumn(k), k, status);
      if (with_vectors) {
        StoreResult<S>(problem.u, group, u, m, p, status);
        StoreResult<S>(problem.vh, group, vh, q, n, status);
      }
      group.Store(problem.status, status);
    }
  });
}

bool IsUnrolled(int n) { return n >= 2 && n <= kLargestUnrolled; }

}  // namespace

template <>
void EighInLanes<kIsa>(const EighProblem& problem, ThreadPool& pool) {
  const int n = problem.n;
  WithElement(problem.dtype, [&]<class S>() {
    if (!IsUnrolled(n)) return Eigh<S>(problem, pool, n, problem.with_vectors ? n : 0);
    WithFixed<2, kLargestUnrolled>(n, [&](auto size) { Eigh<S>(problem, pool, size, size); });
  });
}

template <>
void SvdInLanes<kIsa>(const SvdProblem& problem, ThreadPool& pool) {
  const int m = problem.m, n = problem.n;
  WithElement(problem.dtype, [&]<class S>() {
    if (m != n || !IsUnrolled(n)) {
      return Svd<S>(problem, pool, m, n, Min(m, n), problem.u_columns, problem.vh_rows);
    }
    WithFixed<2, kLargestUnrolled>(
        n, [&](auto size) { Svd<S>(problem, pool, size, size, size, size, size); });
  });
}

}  // namespace jaxkernels
