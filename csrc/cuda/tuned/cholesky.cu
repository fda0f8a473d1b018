#include "algorithms/steps/cholesky.h"
#include "cuda/tuned/tile_cholesky.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class S, int kOrder>
__global__ void CholeskyByThread(CholeskyProblem problem) {
  constexpr Fixed<kOrder> n;
  __shared__ ThreadStage<S, kOrder * kOrder, AloneTeam<S, kOrder>> stage;
  const Round round = AloneTeam<S, kOrder>{}.OnlyRound(problem.batch);
  stage.Load(problem.a, round);
  if (round.active) {
    const auto mine = Matrix<S>{stage.Mine(), n}.TransposedIf(!problem.lower);
    S entries[kOrder * kOrder];
    const Matrix<S> a{entries, n};
    For(0, n, [&](int i) { For(0, n, [&](int j) { a(i, j) = mine(i, j); }); });
    problem.status[round.item] =
        static_cast<int32_t>(jaxkernels::Cholesky(SerialTeam{}, a, n, problem.symmetrize));
    For(0, n, [&](int i) { For(0, n, [&](int j) { mine(i, j) = a(i, j); }); });
  }
  stage.Store(problem.factor, round);
}

template <class S, class Tile>
__global__ void __launch_bounds__(Tile::Team::kBlockThreads, Tile::kBlocksAtOnce)
    CholeskyByTeam(CholeskyProblem problem, TileSlots<S, Tile> slots) {
  using Team = typename Tile::Team;
  __shared__ PassedColumn<S, Tile> buffers[Team::kPerBlock][2];
  const Round round = slots.Members(problem.batch);
  slots.Load(problem.a, round, problem.symmetrize || problem.lower,
             problem.symmetrize || !problem.lower);

  const CholeskyInput input{problem.n, problem.lower, problem.symmetrize};
  TileCholesky<S, Tile> tile;
  const bool non_finite = Team{}.Any(tile.Load(input, slots.Mine()) != 0);
  const int good = tile.Factor(problem.n, buffers[Team{}.Index()]);
  const int status = non_finite ? kStatusNonFinite : good == problem.n ? 0 : good + 1;
  tile.Store(input, slots.Mine(), status != 0);
  if (round.active && Team{}.Rank() == 0) problem.status[round.item] = status;
  slots.Store(problem.factor, round);
}

template <class S>
bool LaunchCholesky(const Call& call, const CholeskyProblem& problem) {
  const auto by_thread = [&]<int kOrder>(Fixed<kOrder>) {
    Launch(CholeskyByThread<S, kOrder>, call, AloneTeam<S, kOrder>{}.GridFor(call.batch), problem);
  };
  return WithOrder<tuning::LargestFactoredAlone(kIsComplex<S>)>(problem.n, by_thread) ||
         WithTile<S, tuning::IsCholeskyHeavy>(problem.n, [&]<class Tile>(Tile) {
           return LaunchWithSlots(CholeskyByTeam<S, Tile>, call, problem, problem.n, problem.n);
         });
}

}  // namespace

bool Cholesky(const Call& call, const CholeskyProblem& problem) {
  return WithElement(call.dtype, [&]<class S>() { return LaunchCholesky<S>(call, problem); });
}

}  // namespace jaxkernels::tuned
