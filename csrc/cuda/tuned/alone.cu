// The smallest square decompositions get one thread each, which runs what a Host lane runs.
#include "algorithms/ops/eigh.h"
#include "algorithms/ops/qr.h"
#include "algorithms/ops/svd.h"
#include "cuda/tuned/tiles.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

// A member's operand or result, in registers. The whole block must load or store together.
template <class T, int kRows, int kColumns>
struct Held {
  T entries[kRows * kColumns];

  __device__ Matrix<T> View() { return {entries, kColumns}; }

  __device__ __forceinline__ void Load(auto& stage, const void* buffer, const Round& round) {
    stage.Load(buffer, round);
    For(0, Fixed<kRows * kColumns>{},
        [&](int i) { entries[i] = round.active ? stage.Mine()[i] : T{}; });
  }
  __device__ __forceinline__ void Store(auto& stage, void* buffer, const Round& round) const {
    For(0, Fixed<kRows * kColumns>{}, [&](int i) { stage.Mine()[i] = entries[i]; });
    stage.Store(buffer, round);
    __syncthreads();
  }
};

template <class S, int kOrder>
__global__ void QrByThread(QrProblem problem) {
  constexpr Fixed<kOrder> n;
  __shared__ ThreadStage<S, kOrder * kOrder, AloneTeam<S, kOrder>> matrices;
  __shared__ ThreadStage<S, kOrder, AloneTeam<S, kOrder>> vectors;
  AloneTeam<S, kOrder>{}.ForEachRound(problem.batch, [&](const Round& round) {
    Held<S, kOrder, kOrder> a, q;
    Held<S, 1, kOrder> tau;
    a.Load(matrices, problem.a, round);
    if (problem.goal == QrGoal::kQ) tau.Load(vectors, problem.given_tau, round);
    const bool with_q = problem.q_columns > 0;
    jaxkernels::Qr(SerialTeam{}, problem.goal, a.View(), n, n, tau.entries, n, with_q, q.View(), n);
    if (with_q) q.Store(matrices, problem.q, round);
    if (problem.goal == QrGoal::kReflectors) tau.Store(vectors, problem.tau, round);
    if (problem.goal != QrGoal::kQ) a.Store(matrices, problem.r, round);
  });
}

struct SpectralBuffers {
  const void* a;
  void *values, *left, *right;  // Vectors that are not wanted are null.
  int32_t* status;
};

template <class S, int kOrder>
__global__ void SyevdByThread(int64_t batch, SpectralBuffers buffers, Triangle given) {
  using R = RealOf<S>;
  constexpr Fixed<kOrder> n;
  __shared__ ThreadStage<S, kOrder * kOrder, AloneTeam<S, kOrder>> matrices;
  __shared__ ThreadStage<R, kOrder, AloneTeam<S, kOrder>> vectors;
  AloneTeam<S, kOrder>{}.ForEachRound(batch, [&](const Round& round) {
    Held<S, kOrder, kOrder> a, v;
    Held<R, 1, kOrder> w;
    a.Load(matrices, buffers.a, round);
    const R status = UnrolledEigh(a.View(), n, given, w.entries, buffers.left, v.View());
    if (round.active) buffers.status[round.item] = static_cast<int32_t>(status);
    w.Store(vectors, buffers.values, round);
    if (buffers.left) v.Store(matrices, buffers.left, round);
  });
}

template <class S, int kOrder>
__global__ void GesddByThread(int64_t batch, SpectralBuffers buffers) {
  using R = RealOf<S>;
  constexpr Fixed<kOrder> n;
  __shared__ ThreadStage<S, kOrder * kOrder, AloneTeam<S, kOrder>> matrices;
  __shared__ ThreadStage<R, kOrder, AloneTeam<S, kOrder>> vectors;
  AloneTeam<S, kOrder>{}.ForEachRound(batch, [&](const Round& round) {
    Held<S, kOrder, kOrder> a, u, vh;
    Held<R, 1, kOrder> s;
    a.Load(matrices, buffers.a, round);
    const R status = UnrolledSvd(a.View(), n, s.entries, buffers.left, u.View(), vh.View());
    if (round.active) buffers.status[round.item] = static_cast<int32_t>(status);
    s.Store(vectors, buffers.values, round);
    if (!buffers.left) return;
    u.Store(matrices, buffers.left, round);
    vh.Store(matrices, buffers.right, round);
  });
}

// Launches choose(element, order) if the matrices are `rows` by n, square and small enough.
template <class Choose, class... Args>
bool TryByThread(const Call& call, int rows, Choose choose, const Args&... args) {
  if (rows != call.Size('n')) return false;
  return WithElement(call.dtype, [&]<class S>() {
    return WithThreadOrder<S>(rows, [&]<int kOrder>(Fixed<kOrder> order) {
      Launch(choose(S{}, order), call, AloneTeam<S, kOrder>{}.GridFor(call.batch), args...);
    });
  });
}

void* IfWanted(const Call& call, int result) {
  return call.Size('p') > 0 ? call.results[result].data : nullptr;
}

}  // namespace

bool QrAlone(const Call& call, const QrProblem& problem) {
  const auto choose = []<class S, int kOrder>(S, Fixed<kOrder>) { return &QrByThread<S, kOrder>; };
  return problem.k == problem.n && TryByThread(call, problem.m, choose, problem);
}

bool EighAlone(const Call& call) {
  const SpectralBuffers buffers{call.operands[0].data, call.results[0].data, IfWanted(call, 1),
                                nullptr, call.results[2].As<int32_t>()};
  const auto choose = []<class S, int kOrder>(S, Fixed<kOrder>) {
    return &SyevdByThread<S, kOrder>;
  };
  return TryByThread(call, call.Size('n'), choose, call.batch, buffers,
                     Triangle{call.Flag("lower"), call.Flag("symmetrize")});
}

bool SvdAlone(const Call& call) {
  const SpectralBuffers buffers{call.operands[0].data, call.results[0].data, IfWanted(call, 1),
                                IfWanted(call, 2), call.results[3].As<int32_t>()};
  const auto choose = []<class S, int kOrder>(S, Fixed<kOrder>) {
    return &GesddByThread<S, kOrder>;
  };
  return TryByThread(call, call.Size('m'), choose, call.batch, buffers);
}

}  // namespace jaxkernels::tuned
