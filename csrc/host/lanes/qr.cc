#include "algorithms/ops/qr.h"

#include "algorithms/ops/multiply_by_q.h"
#include "host/decompositions.h"
#include "host/lanes/driver.h"
#include "registry/specs/qr.h"

namespace jaxkernels {
namespace {

// The smallest square matrices are unrolled.
template <class S, class Size>
void Unrolled(const QrProblem& problem, ThreadPool& pool, Size n) {
  using T = Lanes<S>;
  constexpr Fixed<1> one;
  const double cost = Nanoseconds(problem.dtype, 6.0 * n * n + 8 * n, 2.0 * n * n * n);
  ForEachShare<T>(pool, problem.batch, cost, [=](Groups<T> groups) {
    LaneMatrix<T, Size, Size> a_storage(n, n), q_storage(n, n);
    auto tau_storage = MakeLanes<T>(one, n);
    const Matrix<T> a = a_storage.view(), q = q_storage.view(), tau = tau_storage.view();
    const bool with_q = problem.q_columns > 0;
    for (const Group<T> group : groups) {
      Pack(a, group.In(static_cast<const S*>(problem.a), n * n), n, n, n);
      if (problem.goal == QrGoal::kQ) {
        Pack(tau, group.In(static_cast<const S*>(problem.given_tau), n), n, one, n);
      }
      Qr(SerialTeam{}, problem.goal, a, n, n, tau.data, n, with_q, q, n);
      if (with_q) Unpack(group.In(static_cast<S*>(problem.q), n * n), n, q, n, n);
      if (problem.goal == QrGoal::kQ) continue;
      if (problem.goal == QrGoal::kReflectors) {
        Unpack(group.In(static_cast<S*>(problem.tau), n), n, tau, one, n);
      }
      Unpack(group.In(static_cast<S*>(problem.r), n * n), n, a, n, n);
    }
  });
}

void Factor(const Call& call, QrGoal goal) {
  const QrProblem problem = DecodeQr(call, goal);
  const int n = problem.n;
  WithElement(call.dtype, [&]<class S>() {
    constexpr int kLargest = kLargestUnrolledCheap<S>;
    if (problem.m != n || problem.k != n || n < 2 || n > kLargest) {
      return RunOperationOf<S, QrOperation<Lanes<S>>>(call, goal);
    }
    WithFixed<2, kLargest>(n, [&](auto size) { Unrolled<S>(problem, *call.threads, size); });
  });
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
    const Reflectors<T> q{v, tau.data, m};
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
        if (!left) ConjugateReflectors(SerialTeam{}, q, k);
      }
      Pack(b, given_b, stride, rows, columns);
      Reflect(SerialTeam{}, q, 0, k, problem.adjoint == left, b.TransposedIf(!left), width);
      Unpack(x, stride, b, rows, columns);
    }
  });
}

}  // namespace

template <>
void RunInLanes<kIsa, kGeqrf>(const Call& call) {
  Factor(call, QrGoal::kReflectors);
}

template <>
void RunInLanes<kIsa, kOrgqr>(const Call& call) {
  Factor(call, QrGoal::kQ);
}

template <>
void RunInLanes<kIsa, kQr>(const Call& call) {
  Factor(call, QrGoal::kFactors);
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
