#include "algorithms/qr.h"

#include "host/decompositions.h"
#include "host/lanes/batch.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

// If the sizes are Fixed they are all equal, and `problem.q_columns` says whether Q is wanted.
template <class S, class Size>
void Factor(const QrProblem& problem, ThreadPool& pool, Size m, Size n, Size k, Size p, Size s) {
  using T = Lanes<S>;
  const double area = 1.0 * m * Max<int>(n, p);
  const double cost = Nanoseconds(problem.dtype, 6 * area + 8 * k, 2 * area * k);
  ForEachShare<T>(pool, problem.batch, cost, [=](Groups<T> groups) {
    const auto one = OneColumn(n);
    auto a_storage = MakeLanes<T>(m, n);
    auto q_storage = MakeLanes<T>(m, p);
    auto tau_storage = MakeLanes<T>(one, k);
    const Matrix<T> a = a_storage.view(), q = q_storage.view(), tau = tau_storage.view();
    for (const Group<T> group : groups) {
      Pack(a, group.In(static_cast<const S*>(problem.a), m * n), n, m, n);
      if (problem.goal == QrGoal::kQ) {
        Pack(tau, group.In(static_cast<const S*>(problem.given_tau), k), k, one, k);
      } else {
        FactorQr(a, m, n, tau.data);
      }
      if (problem.q_columns > 0) {
        FormQ(a, tau.data, m, k, q, p);
        Unpack(group.In(static_cast<S*>(problem.q), m * p), p, q, m, p);
      }
      if (problem.goal == QrGoal::kQ) continue;
      if (problem.goal == QrGoal::kReflectors) {
        Unpack(group.In(static_cast<S*>(problem.tau), k), k, tau, one, k);
      } else {
        For(0, k, [&](int j) JK_LAMBDA { For(j + 1, s, [&](int i) JK_LAMBDA { a(i, j) = T{}; }); });
      }
      Unpack(group.In(static_cast<S*>(problem.r), s * n), n, a, s, n);
    }
  });
}

template <class T>
void Conjugate(Matrix<T> a, int rows, int columns) {
  for (int i = 0; kIsComplex<T> && i < rows; ++i) {
    for (int j = 0; j < columns; ++j) a(i, j) = Conj(a(i, j));
  }
}

template <class S>
void Multiply(const QProductProblem& problem, ThreadPool& pool) {
  using T = Lanes<S>;
  const int m = problem.m, k = problem.k;
  const bool left = problem.left;
  const int vectors = left ? problem.columns : problem.rows;
  const ptrdiff_t area = ptrdiff_t{m} * vectors, stride = problem.columns;
  const double cost = Nanoseconds(problem.dtype, 4.0 * area + 2.0 * m * k, 2.0 * area * k);
  ForEachShare<T>(pool, problem.batch, cost, [=](Groups<T> groups) {
    const int panel = PanelWidth(vectors);
    auto v_storage = MakeLanes<T>(m, k);
    auto tau_storage = MakeLanes<T>(1, k);
    auto b_storage = MakeLanes<T>(left ? m : panel, left ? panel : m);
    const Matrix<T> v = v_storage.view(), tau = tau_storage.view(), b = b_storage.view();
    for (const Group<T> group : groups) {
      Pack(v, group.template InShared<S>(problem.reflectors, ptrdiff_t{m} * problem.n), problem.n,
           m, k);
      Pack(tau, group.template InShared<S>(problem.tau, k), k, 1, k);
      // From the right, b Q is (Q^H b^H)^H, and conjugating Q spares conjugating b twice.
      if (!left) {
        Conjugate(v, m, k);
        Conjugate(tau, 1, k);
      }
      ForEachPanel(vectors, [&](int first, int width) JK_LAMBDA {
        const ptrdiff_t offset = left ? first : first * stride;
        const int rows = left ? m : width, columns = left ? width : m;
        Pack(b, group.In(static_cast<const S*>(problem.b) + offset, area), stride, rows, columns);
        Reflect(Reflectors<T>{v, tau.data, m}, 0, k, problem.adjoint == left, b.TransposedIf(!left),
                width);
        Unpack(group.In(static_cast<S*>(problem.x) + offset, area), stride, b, rows, columns);
      });
    }
  });
}

}  // namespace

template <>
void QrInLanes<kIsa>(const QrProblem& problem, ThreadPool& pool) {
  WithElement(problem.dtype, [&]<class S>() {
    const int n = problem.n;
    if (problem.m == n && problem.k == n && n >= 2 && n <= kLargestUnrolled) {
      WithFixed<2, kLargestUnrolled>(
          n, [&](auto size) { Factor<S>(problem, pool, size, size, size, size, size); });
    } else {
      Factor<S>(problem, pool, problem.m, n, problem.k, problem.q_columns, problem.r_rows);
    }
  });
}

template <>
void MultiplyByQInLanes<kIsa>(const QProductProblem& problem, ThreadPool& pool) {
  WithElement(problem.dtype, [&]<class S>() { Multiply<S>(problem, pool); });
}

}  // namespace jaxkernels
