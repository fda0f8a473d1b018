// The Hessenberg and Schur forms.
#include "algorithms/ops/schur.h"
#include "cuda/blocked/blocked.h"
#include "cuda/blocked/entries.h"
#include "cuda/blocked/multishift.h"
#include "cuda/blocked/reductions.h"
#include "registry/dispatch.h"

namespace jaxkernels::blocked {
namespace {

template <class S>
void RunHessenberg(Wave wave) {
  const int n = wave.call().Size('n');
  const Stack<S> a = wave.Result<S>(0, n, n), tau = wave.Result<S>(1, 1, n - 1);
  RealOf<S>* const units = wave.Scratch<RealOf<S>>(1, 1).data;
  int32_t* const status = wave.Scratch<int32_t>(1, 1).data;
  Copy(wave, a, wave.Operand<S>(0, n, n), n, n);
  Scale(wave, a, n, n, units, status);
  ReflectToHessenberg(wave, a, n, tau);
  Assign(wave, a, n, n, [=] __device__(int member, int i, int j) {
    const S entry = a.Of(member)(i, j);
    return status[member] != 0 ? AllNaN<S>() : i > j + 1 ? entry : entry * units[member] + S{};
  });
  SpoilFailed(wave, tau, 1, n - 1, status);
}

// Permutes `a` by IsolateEigenvalues, and returns where each row has gone.
template <class S>
Stack<int> Isolate(Wave& wave, const Stack<S>& a, int n) {
  const Stack<int> places = wave.Scratch<int>(1, n);
  const Stack<IndexBalance<RealOf<S>>> all_indices = wave.Scratch<IndexBalance<RealOf<S>>>(1, n);
  ForEachPart(wave, OneBlock(n), [=] __device__(const BlockTeam& team, int member, int) {
    IndexBalance<RealOf<S>>* const indices = all_indices.Of(member).data;
    IsolateEigenvalues(team, a.Of(member), n, indices);
    team.Sync();
    Share(team, 0, n, [&](int i) { places.Of(member)[static_cast<int>(indices[i].origin)] = i; });
  });
  return places;
}

// In one launch, if a matrix fits in shared memory.
template <class S>
Reflectors<S> Reduce(const Wave& wave, const Stack<S>& a, int n, const Stack<S>& tau) {
  const size_t bytes = sizeof(S) * n * (n | 1);
  if (bytes > DeviceFor(wave.call()).dynamic_shared_bytes)
    return ReflectToHessenberg(wave, a, n, tau);
  ForEachPart(wave, OneBlock(n, bytes), [=] __device__(const BlockTeam& team, int member, int) {
    const Matrix<S> copy{DynamicShared<S>(), n | 1};
    jaxkernels::Copy(team, copy, a.Of(member), n, n);
    ReduceToHessenberg(team, copy, n, tau.Of(member).data);
    jaxkernels::Copy(team, a.Of(member), copy, n, n);
  });
  return {a.From(1, 0), tau, n - 1, n - 1};
}

template <class S>
void RunSchur(Wave wave) {
  const int n = wave.call().Size('n'), p = wave.call().Size('p');
  const SchurParts parts = p > 0 ? SchurParts::kFormAndVectors : SchurParts::kForm;
  const Stack<S> t = wave.Result<S>(0, n, n), z = wave.Scratch<S>(p, n).Transposed();
  RealOf<S>* const units = wave.Scratch<RealOf<S>>(1, 1).data;
  int32_t* const status = wave.Result<int32_t>(2, 1, 1).data;
  Copy(wave, t, wave.Operand<S>(0, n, n), n, n);
  Scale(wave, t, n, n, units, status);
  const Stack<int> places = Isolate(wave, t, n);
  const Stack<S> tau = wave.Scratch<S>(1, n);
  const Reflectors<S> q = Reduce(wave, t, n, tau);
  if (p > 0) {
    SetIdentity(wave, z, n, n);
    Reflect(wave, q, false, z.From(1, 1), n - 1);
  }
  const BlockTeam warp{{32, Multishift<S>::kThreads / 32}};
  ForEachPart<Multishift<S>::kThreads>(
      wave, Multishift<S>::Block(), [=] __device__(const BlockTeam& team, int member, int) {
        const SchurFactors<S> factors{t.Of(member), z.Of(member), n, parts};
        const bool finite = status[member] == 0;
        ClearBelowSubdiagonal(team, factors.t, n);
        const bool unconverged = Multishift<S>(team, warp, factors).Iterate();
        if (unconverged && team.Rank() == 0) status[member] = kStatusUnconverged;
        ScaleSchurForm(team, factors.t, n, units[member], finite && !unconverged);
      });
  Assign(wave, wave.Result<S>(1, n, p), n, p, [=] __device__(int member, int i, int j) {
    return status[member] == 0 ? z.Of(member)(places.Of(member)[i], j) + S{} : AllNaN<S>();
  });
}

}  // namespace

bool Hessenberg(const Call& call) {
  return WithElement(call.dtype, [&]<class S>() { return ForEachWave(call, RunHessenberg<S>); });
}

bool Schur(const Call& call) {
  return WithElement(call.dtype, [&]<class S>() { return ForEachWave(call, RunSchur<S>); });
}

}  // namespace jaxkernels::blocked
