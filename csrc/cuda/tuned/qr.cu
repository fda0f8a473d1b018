// geqrf, orgqr and the fused QR: one kernel that factors, forms Q, or does both.
#include "cuda/tuned/householder.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class S>
struct QrBuffers {
  int64_t batch;
  int reflectors;
  const S* a;
  const S* given_tau;  // For orgqr, where `a` is factored already and `r` is empty.
  S *r, *q, *tau;      // With `tau`, `r` keeps the reflectors below its diagonal.
  Dense a_shape, r_shape, q_shape;
};

template <class S>
struct QrMemory {
  Region<S> tau;
  Region<RealOf<S>> diagonal;
  MatrixSlots<S> slots;
};

template <class S, bool kShared>
__global__ void __launch_bounds__(SlotBounds<S>::kThreads, SlotBounds<S>::kBlocks)
    QrByTeam(QrBuffers<S> problem, SlotTeam team, QrMemory<S> memory, Dense tau_shape) {
  const int m = problem.a_shape.rows.value, n = problem.a_shape.columns.value;
  const int reflectors = problem.reflectors;
  const auto slot = [&](int index) { return memory.slots.template Of<kShared>(team, index); };
  const Matrix<S> a = slot(team.Index());
  S* const tau = memory.tau.Of(team);

  team.ForEachRound(problem.batch, [&](const Round& round) {
    const int64_t first = round.first;
    const int count = round.count;
    const S* const input = problem.a + first * m * n;
    problem.a_shape.ForEach(count, [&](int member, int i, int j, int flat) {
      Fetch<kShared>(slot(member)(i, j), input[flat]);
    });
    if (problem.given_tau) {
      tau_shape.ForEach(count, [&](int member, int, int j, int flat) {
        memory.tau.Of(team, member)[j] = problem.given_tau[first * reflectors + flat];
      });
    }
    FinishFetching();
    __syncthreads();

    if (problem.r_shape.Size() > 0) {
      TeamFactor(team, a, m, n, tau, memory.diagonal.Of(team));
      __syncthreads();
      S* const r = problem.r + first * problem.r_shape.Size();
      problem.r_shape.ForEach(count, [&](int member, int i, int j, int flat) {
        r[flat] = i == j                 ? FromParts<S>(memory.diagonal.Of(team, member)[i])
                  : i < j || problem.tau ? slot(member)(i, j)
                                         : S{};
      });
      if (problem.tau) {
        tau_shape.ForEach(count, [&](int member, int, int j, int flat) {
          problem.tau[first * reflectors + flat] = memory.tau.Of(team, member)[j];
        });
      }
    }

    if (problem.q_shape.Size() == 0) return;
    __syncthreads();
    TeamFormProduct(team, a, m, problem.q_shape.columns.value, tau, reflectors);
    __syncthreads();
    S* const q = problem.q + first * problem.q_shape.Size();
    problem.q_shape.ForEach(
        count, [&](int member, int i, int j, int flat) { q[flat] = slot(member)(i, j); });
  });
}

template <class S>
bool LaunchQr(const Call& call, const QrProblem& problem) {
  const int m = problem.m, n = problem.n, columns = std::max(n, problem.q_columns);
  if (!FitsASlot(m, columns)) return false;
  const QrBuffers<S> buffers{call.batch,
                             problem.k,
                             static_cast<const S*>(problem.a),
                             static_cast<const S*>(problem.given_tau),
                             static_cast<S*>(problem.r),
                             static_cast<S*>(problem.q),
                             static_cast<S*>(problem.tau),
                             {m, n},
                             {problem.r_rows, n},
                             {m, problem.q_columns}};
  SlotPlan plan(call, call.batch);
  const int threads = plan.ThreadsFor(m * columns, tuning::QrEntriesAThread(sizeof(S)));
  const QrMemory<S> memory{plan.Reserve<S>(problem.k), plan.Reserve<RealOf<S>>(problem.k),
                           plan.Finish<S>(threads, m, columns)};
  return plan.TryLaunch(memory.slots.workspace ? QrByTeam<S, false> : QrByTeam<S, true>, buffers,
                        memory, Dense{1, problem.k});
}

}  // namespace

bool Qr(const Call& call, const QrProblem& problem) {
  return WithElement(call.dtype, [&]<class S>() { return LaunchQr<S>(call, problem); });
}

}  // namespace jaxkernels::tuned
