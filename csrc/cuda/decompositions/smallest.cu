#include "cuda/decompositions/smallest.h"

#include "algorithms/cholesky.h"
#include "algorithms/jacobi.h"
#include "algorithms/scaling.h"
#include "cuda/staging.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

// A member's operand or result, in registers. The whole block must load or store together.
template <class T, int kRows, int kColumns>
struct Held {
  using Stage = ThreadStage<T, kRows * kColumns>;
  T entries[kRows * kColumns];

  __device__ Matrix<T> View() { return {entries, kColumns}; }

  __device__ __forceinline__ void Load(Stage& stage, const void* buffer, const Round& round) {
    stage.Load(buffer, round);
    For(0, Fixed<kRows * kColumns>{},
        [&](int i) { entries[i] = round.active ? stage.Mine()[i] : T{}; });
  }
  __device__ __forceinline__ void Store(Stage& stage, void* buffer, const Round& round) const {
    For(0, Fixed<kRows * kColumns>{}, [&](int i) { stage.Mine()[i] = entries[i]; });
    stage.Store(buffer, round);
    __syncthreads();
  }
};

// Null where the target has no such buffer, or it is empty.
struct QrBuffers {
  const void *a, *given_tau;
  void *r, *q, *tau;
};

template <class S, int kOrder>
__global__ void QrByThread(int64_t batch, QrBuffers buffers) {
  constexpr Fixed<kOrder> n;
  __shared__ ThreadStage<S, kOrder * kOrder> matrices;
  __shared__ ThreadStage<S, kOrder> vectors;
  ForEachRound<Team<1>>(batch, [&](const Round& round) {
    Held<S, kOrder, kOrder> a, q;
    Held<S, 1, kOrder> tau;
    a.Load(matrices, buffers.a, round);
    if (buffers.given_tau) {
      tau.Load(vectors, buffers.given_tau, round);
    } else {
      FactorQr(a.View(), n, n, tau.entries);
    }
    if (buffers.q) {
      FormQ(a.View(), tau.entries, n, n, q.View(), n);
      q.Store(matrices, buffers.q, round);
    }
    if (buffers.tau) {
      tau.Store(vectors, buffers.tau, round);
    } else {
      For(0, n, [&](int j) { For(j + 1, n, [&](int i) { a.View()(i, j) = S{}; }); });
    }
    if (buffers.r) a.Store(matrices, buffers.r, round);
  });
}

struct SpectralBuffers {
  const void* a;
  void *values, *left, *right;  // Vectors that are not wanted are null.
  int32_t* status;
};

template <class S, int kOrder>
__global__ void SyevdByThread(int64_t batch, SpectralBuffers buffers, bool lower, bool symmetrize) {
  using R = RealOf<S>;
  constexpr Fixed<kOrder> n;
  __shared__ ThreadStage<S, kOrder * kOrder> matrices;
  __shared__ ThreadStage<R, kOrder> vectors;
  ForEachRound<Team<1>>(batch, [&](const Round& round) {
    Held<S, kOrder, kOrder> input, v;
    Held<R, 1, kOrder> w;
    input.Load(matrices, buffers.a, round);
    const Matrix<S> a = input.View();
    For(0, n, [&](int j) {
      a(j, j) = FromParts<S>(Re(a(j, j)));
      For(j + 1, n, [&](int i) {
        a(i, j) = symmetrize ? HermitianMean(a(i, j), a(j, i)) : lower ? a(i, j) : Conj(a(j, i));
      });
    });
    const Scaling<R> scaling = ScaleToWorkingRange<true>(a, n, n);
    const R status = scaling.Status(JacobiEigh(a, n, w.entries, buffers.left, v.View()));
    For(0, n, [&](int j) { w.entries[j] *= scaling.unit; });
    FillFailed(w.View(), Fixed<1>{}, n, status);
    FillFailed(v.View(), n, n, status);
    if (round.active) buffers.status[round.item] = static_cast<int32_t>(status);
    w.Store(vectors, buffers.values, round);
    if (buffers.left) v.Store(matrices, buffers.left, round);
  });
}

template <class S, int kOrder>
__global__ void GesddByThread(int64_t batch, SpectralBuffers buffers) {
  using R = RealOf<S>;
  constexpr Fixed<kOrder> n;
  __shared__ ThreadStage<S, kOrder * kOrder> matrices;
  __shared__ ThreadStage<R, kOrder> vectors;
  ForEachRound<Team<1>>(batch, [&](const Round& round) {
    Held<S, kOrder, kOrder> a, u{}, vh;
    Held<R, 1, kOrder> s;
    a.Load(matrices, buffers.a, round);
    const Scaling<R> scaling = ScaleToWorkingRange<false>(a.View(), n, n);
    const R status = scaling.Status(
        JacobiSvd(a.View(), n, s.entries, buffers.left, u.View(), vh.View().Transposed()));
    For(0, n, [&](int j) { s.entries[j] *= scaling.unit; });
    FillFailed(s.View(), Fixed<1>{}, n, status);
    if (round.active) buffers.status[round.item] = static_cast<int32_t>(status);
    s.Store(vectors, buffers.values, round);
    if (!buffers.left) return;
    For(0, Fixed<kOrder * kOrder>{}, [&](int i) { vh.entries[i] = Conj(vh.entries[i]); });
    FillFailed(u.View(), n, n, status);
    FillFailed(vh.View(), n, n, status);
    u.Store(matrices, buffers.left, round);
    vh.Store(matrices, buffers.right, round);
  });
}

// Launches choose(element, order) if the matrices are `rows` by n, square and small enough.
template <class Choose, class... Args>
bool TryByThread(const Call& call, int rows, Choose choose, const Args&... args) {
  if (rows != call.Size('n') || rows < 1 || rows > 4) return false;
  WithCapacity<1, 2, 3, 4>(rows, [&]<int kOrder>(Fixed<kOrder>) {
    WithElement(call.dtype, [&]<class S>() {
      Launch(choose(S{}, Fixed<kOrder>{}), call, Team<1>::GridFor(call.batch), call.batch, args...);
    });
  });
  return true;
}

bool TryQr(const Call& call, const QrBuffers& buffers) {
  const auto choose = []<class S, int kOrder>(S, Fixed<kOrder>) { return &QrByThread<S, kOrder>; };
  return TryByThread(call, call.Size('m'), choose, buffers);
}

void* IfWanted(const Call& call, int result) {
  return call.Size('p') > 0 ? call.results[result].data : nullptr;
}

}  // namespace

bool TryGeqrfByThread(const Call& call) {
  return TryQr(
      call, {call.operands[0].data, nullptr, call.results[0].data, nullptr, call.results[1].data});
}

bool TryOrgqrByThread(const Call& call) {
  return call.Size('k') == call.Size('n') &&
         TryQr(call, {call.operands[0].data, call.operands[1].data, nullptr, call.results[0].data,
                      nullptr});
}

bool TryQrByThread(const Call& call) {
  return TryQr(call,
               {call.operands[0].data, nullptr, call.results[1].data, IfWanted(call, 0), nullptr});
}

bool TrySyevdByThread(const Call& call) {
  const SpectralBuffers buffers{call.operands[0].data, call.results[0].data, IfWanted(call, 1),
                                nullptr, call.results[2].As<int32_t>()};
  const auto choose = []<class S, int kOrder>(S, Fixed<kOrder>) {
    return &SyevdByThread<S, kOrder>;
  };
  return TryByThread(call, call.Size('n'), choose, buffers, call.Flag("lower"),
                     call.Flag("symmetrize"));
}

bool TryGesddByThread(const Call& call) {
  const SpectralBuffers buffers{call.operands[0].data, call.results[0].data, IfWanted(call, 1),
                                IfWanted(call, 2), call.results[3].As<int32_t>()};
  const auto choose = []<class S, int kOrder>(S, Fixed<kOrder>) {
    return &GesddByThread<S, kOrder>;
  };
  return TryByThread(call, call.Size('m'), choose, buffers);
}

}  // namespace jaxkernels
