#include "algorithms/qr.h"

#include "host/decompositions.h"
#include "host/decompositions_tuning.h"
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

// Multiplies `panels` runs of `width` vectors of each member, from vector `first` on. Each lane
// takes one run, so the vectors of a single member can fill the lanes.
template <class S>
void MultiplyPanels(const QProductProblem& problem, ThreadPool& pool, int first, int width,
                    int panels) {
  using T = Lanes<S>;
  const int m = problem.m, k = problem.k;
  const bool left = problem.left;
  const int rows = left ? m : width, columns = left ? width : m;
  const ptrdiff_t stride = problem.columns, area = problem.rows * stride;
  const double cost = Nanoseconds(problem.dtype, m * (4.0 * width + k), 2.0 * m * width * k);
  ForEachShare<T>(pool, problem.batch * panels, cost, [=](Groups<T> groups) {
    auto v_storage = MakeLanes<T>(m, k);
    auto tau_storage = MakeLanes<T>(1, k);
    auto b_storage = MakeLanes<T>(rows, columns);
    const Matrix<T> v = v_storage.view(), tau = tau_storage.view(), b = b_storage.view();
    Members<const S> given_v{}, given_tau{}, given_b;
    Members<S> x;
    for (const Group<T> group : groups) {
      bool changed = false;
      for (int lane = 0; lane < kWidthOf<T>; ++lane) {
        const int64_t member = group.Member(lane) / panels, panel = group.Member(lane) % panels;
        const S* const v_at =
            problem.reflectors.As<S>() + problem.reflectors.Entry(member) * m * problem.n;
        const S* const tau_at = problem.tau.As<S>() + problem.tau.Entry(member) * k;
        changed |= v_at != given_v.at[lane] || tau_at != given_tau.at[lane];
        given_v.at[lane] = v_at;
        given_tau.at[lane] = tau_at;
        const ptrdiff_t offset = member * area + (first + panel * width) * (left ? 1 : stride);
        given_b.at[lane] = static_cast<const S*>(problem.b) + offset;
        x.at[lane] = static_cast<S*>(problem.x) + offset;
      }
      if (changed) {
        Pack(v, given_v, problem.n, m, k);
        Pack(tau, given_tau, k, 1, k);
        // The transpose of b Q is conj(Q)^H b^T.
        if (!left) {
          Conjugate(v, m, k);
          Conjugate(tau, 1, k);
        }
      }
      Pack(b, given_b, stride, rows, columns);
      Reflect(Reflectors<T>{v, tau.data, m}, 0, k, problem.adjoint == left, b.TransposedIf(!left),
              width);
      Unpack(x, stride, b, rows, columns);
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
  WithElement(problem.dtype, [&]<class S>() {
    const int vectors = problem.left ? problem.columns : problem.rows;
    const int width = problem.batch < kWidthOf<Lanes<S>> ? kNarrowPanelColumns : kPanelColumns;
    const int rest = vectors % width;
    if (vectors >= width) MultiplyPanels<S>(problem, pool, 0, width, vectors / width);
    if (rest > 0) MultiplyPanels<S>(problem, pool, vectors - rest, rest, 1);
  });
}

}  // namespace jaxkernels
