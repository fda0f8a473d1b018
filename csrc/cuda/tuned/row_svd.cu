// The SVD of a real matrix in a team's registers: Householder reduction, then implicit QR. A wide
// matrix is transposed, so side 0 has the long vectors.
#include "cuda/tuned/row_spectra.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class R>
struct SvdProblem {
  int64_t batch;
  int m, n, long_vectors;
  const R* a;
  R *s, *u, *vh;
  int32_t* status;
};

template <class Rows, class R = typename Rows::Real>
__global__ void __launch_bounds__(RowSpectrum<Rows, 2>::kMostThreads, 1)
    SvdByRows(SvdProblem<R> problem, typename Rows::Team team) {
  auto& memory = RowSpectrum<Rows, 2>::Of(team.Index());
  const Round round = team.OnlyRound(problem.batch);
  const bool wide = problem.m < problem.n, with_vectors = problem.long_vectors > 0;
  const int m = Max(problem.m, problem.n), n = Min(problem.m, problem.n);
  const int padded = Max(n, problem.long_vectors);  // Columns of zeros give further long vectors.
  memory.Load(problem.a + round.item * m * n, problem.m, problem.n, wide);
  auto& input = memory.matrices[0];
  Rows sides[2];
  sides[0].Fill(m, n, [&](int i, int j) { return input[i][j]; });
  sides[1].Fill(n, m, [&](int i, int j) { return input[j][i]; });
  memory.Normalize(sides);
  Bidiagonalize(sides[0], sides[1], m, padded, memory.Side(0), memory.Side(1), memory.band,
                memory.scratch);
  if (with_vectors) {
    memory.Side(0).Multiply(0, m, padded, sides[0]);
    memory.Side(1).Multiply(1, n, n, sides[1]);
  }
  memory.template Diagonalize<BidiagonalIteration<R>>(team, round, n, with_vectors, sides,
                                                      [](R value) { return -Abs(value); });
  if (!round.active) return;
  const R valid = memory.OneOrNaN();
  Share(team, 0, n, [&](int j) {
    problem.s[round.item * n + j] =
        Abs(memory.band[memory.order[j]].diagonal) * (memory.outcome.power * valid);
  });
  if (team.Rank() == 0) problem.status[round.item] = memory.outcome.status;
  if (!with_vectors) return;
  memory.Store(0, (wide ? problem.vh : problem.u) + round.item * m * padded, m, padded, wide,
               [=](int) { return valid; });
  // The short vectors take the signs of the values.
  memory.Store(1, (wide ? problem.u : problem.vh) + round.item * n * n, n, n, !wide,
               [&](int j) { return memory.band[j].diagonal < 0 ? -valid : valid; });
}

}  // namespace

bool SvdInRows(const Call& call) {
  const int m = call.Size('m'), n = call.Size('n');
  return WithElement(call.dtype, [&]<class S>() {
    if constexpr (kIsComplex<S>) {
      return false;
    } else {
      const SvdProblem<S> problem{call.batch,
                                  m,
                                  n,
                                  std::max(call.Size('p'), call.Size('q')),
                                  call.operands[0].As<S>(),
                                  call.results[0].As<S>(),
                                  call.results[1].As<S>(),
                                  call.results[2].As<S>(),
                                  call.results[3].As<int32_t>()};
      return tuning::FillsATile(std::max(m, n), std::min(m, n)) &&
             tuning::SvdPaysInRows(std::max(m, n), sizeof(S), problem.long_vectors > 0) &&
             WithRows<S, 2>(std::max(m, n), [&]<class Rows>(std::type_identity<Rows>) {
               return RowSpectrum<Rows, 2>::TryLaunch(SvdByRows<Rows>, call, problem);
             });
    }
  });
}

}  // namespace jaxkernels::tuned
