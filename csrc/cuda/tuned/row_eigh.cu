// Real symmetric eigenproblems in a team's registers: Householder reduction, then implicit QR.
#include "algorithms/steps/hermitian.h"
#include "cuda/tuned/row_spectra.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class R>
struct EighProblem {
  int64_t batch;
  int n;
  const R* a;
  R *w, *v;  // Vectors that are not wanted are null.
  int32_t* status;
  bool lower, symmetrize;
};

template <class Rows, class R = typename Rows::Real>
__global__ void __launch_bounds__(RowSpectrum<Rows, 1>::kMostThreads, 1)
    EighByRows(EighProblem<R> problem, typename Rows::Team team) {
  auto& memory = RowSpectrum<Rows, 1>::Of(team.Index());
  const Round round = team.OnlyRound(problem.batch);
  const int n = problem.n;
  memory.Load(problem.a + round.item * n * n, n, n, !problem.symmetrize && !problem.lower);
  auto& input = memory.matrices[0];
  Rows rows[1];
  if (problem.symmetrize) {
    rows[0].Fill(n, n, [&](int i, int j) { return HermitianMean(input[i][j], input[j][i]); });
  } else {
    rows[0].Fill(n, n, [&](int i, int j) { return j <= i ? input[i][j] : input[j][i]; });
  }
  memory.Normalize(rows);
  Tridiagonalize(rows[0], n, memory.Side(0), memory.band, memory.scratch);
  if (problem.v) memory.Side(0).Multiply(1, n, n, rows[0]);
  memory.template Diagonalize<TridiagonalIteration<R>>(team, round, n, problem.v, rows,
                                                       [](R value) { return value; });
  if (!round.active) return;
  const R valid = memory.OneOrNaN();
  Share(team, 0, n, [&](int j) {
    problem.w[round.item * n + j] =
        memory.band[memory.order[j]].diagonal * (memory.outcome.power * valid);
  });
  if (team.Rank() == 0) problem.status[round.item] = memory.outcome.status;
  if (!problem.v) return;
  memory.Store(0, problem.v + round.item * n * n, n, n, false, [=](int) { return valid; });
}

}  // namespace

bool EighInRows(const Call& call) {
  const int n = call.Size('n');
  return WithElement(call.dtype, [&]<class S>() {
    if constexpr (kIsComplex<S>) {
      return false;
    } else {
      const EighProblem<S> problem{call.batch,
                                   n,
                                   call.operands[0].As<S>(),
                                   call.results[0].As<S>(),
                                   call.Size('p') > 0 ? call.results[1].As<S>() : nullptr,
                                   call.results[2].As<int32_t>(),
                                   call.Flag("lower"),
                                   call.Flag("symmetrize")};
      const int64_t crowd = call.batch / DeviceFor(call).multiprocessors;
      return n > 0 && tuning::EighPaysInRows(n * sizeof(S), crowd) &&
             WithRows<S, 1>(n, [&]<class Rows>(std::type_identity<Rows>) {
               return RowSpectrum<Rows, 1>::TryLaunch(EighByRows<Rows>, call, problem);
             });
    }
  });
}

}  // namespace jaxkernels::tuned
