#include "algorithms/steps/substitution.h"
#include "cuda/tuned/tile_substitution.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class S>
__device__ __forceinline__ RightHandSide<S> Locate(const SubstitutionProblem& problem,
                                                   int64_t member, int64_t column) {
  const int64_t start = member * problem.n * problem.k + column * (problem.in_rows ? problem.n : 1);
  return {static_cast<const S*>(problem.b) + start, static_cast<S*>(problem.x) + start,
          problem.in_rows ? 1 : problem.k, 0};
}

// A thread for each right-hand side. With kStaged each has a matrix of its own, in order.
template <class S, int kOrder, bool kStaged>
__global__ void SubstituteByThread(SubstitutionProblem problem) {
  constexpr Fixed<kOrder> n;
  const Round round = AloneTeam<S, kOrder>{}.OnlyRound(problem.batch * problem.k);
  S* factors = problem.a.As<S>();
  if constexpr (kStaged) {
    __shared__ ThreadStage<S, kOrder * kOrder, AloneTeam<S, kOrder>> stage;
    stage.Load(factors, round);
    factors = stage.Mine();
  }
  if (!round.active) return;
  const int64_t member = problem.k == 1 ? round.item : round.item / problem.k;
  const RightHandSide<S> side = Locate<S>(problem, member, round.item - member * problem.k);
  RealOf<S> pivots[kOrder] = {};
  if (problem.sweeps.pivoting != Pivoting::kNone) {
    const int32_t* given = problem.pivots.As<int32_t>() + problem.pivots.Entry(member) * n;
    For(0, n, [&](int i) { pivots[i] = SafePivot(given[i], i, n); });
  }
  S x[kOrder];
  For(0, n, [&](int i) { x[i] = side.from[i * side.stride]; });
  const Matrix<S> a{kStaged ? factors : factors + problem.a.Entry(member) * n * n, n};
  SubstitutePivoted(problem.sweeps, a, pivots, Matrix<S>{x, 1}, n, Fixed<1>{});
  For(0, n, [&](int i) { side.to[i * side.stride] = x[i]; });
}

// The right-hand sides of a run of members with common factors are cut into chunks, one an item.
struct Chunks {
  int64_t runs, per_run;
  int width;
};

template <class S, class Tile, class Panel>
__global__ void __launch_bounds__(Tile::Team::kBlockThreads,
                                  Panel::kColumns == 1 && sizeof(S) < 16
                                      ? tuning::TileThreadsAtOnce(0) / Tile::Team::kBlockThreads
                                      : Tile::kBlocksAtOnce)
    SubstituteByTeam(SubstitutionProblem problem, bool fits, Chunks chunks) {
  using Team = typename Tile::Team;
  __shared__ S reciprocals[Team::kPerBlock][Tile::kOrder];
  __shared__ uint8_t order[Team::kPerBlock][Tile::kOrder];
  const int n = problem.n, k = problem.k, team = Team{}.Index();
  const Sweeps& sweeps = problem.sweeps;
  const int64_t repeats = problem.Repeats();

  const Round round = Team{}.OnlyRound(chunks.runs * chunks.per_run);
  const int64_t run = chunks.per_run == 1 ? round.item : round.item / chunks.per_run;
  const int64_t member = run * repeats, first = (round.item - run * chunks.per_run) * chunks.width;
  Matrix<S> a{problem.a.As<S>() + problem.a.Entry(member) * n * n, n};
  if (!Tile::kSpills || fits) {
    const Matrix<S> slot{DynamicShared<S>() + team * n * Tile::kStride, Tile::kStride};
    RowCopy<Tile::kOrder, Team::kThreads>{n, n}.In(slot.data, static_cast<const S*>(a.data),
                                                   sweeps.ReadsLower(), sweeps.ReadsUpper());
    a = slot;
  }
  for (int i = Team{}.Rank(); i < n; i += Team::kThreads) {
    reciprocals[team][i] = Reciprocal(a(i, i));
    if (sweeps.pivoting == Pivoting::kNone) continue;
    const int32_t* pivots = problem.pivots.As<int32_t>() + problem.pivots.Entry(member) * n;
    order[team][i] = PermutedRow(pivots, n, n, i);
  }
  Team{}.Sync();

  const Factors<S> factors{a, reciprocals[team], order[team], n};
  SolvePanels<Panel>(sweeps, factors, chunks.width, [&](int offset) {
    const int64_t column = first + offset;
    if (!round.active || column >= repeats * k) return RightHandSide<S>{};
    const int64_t later = repeats == 1 ? 0 : k == 1 ? column : column / k;
    return Locate<S>(problem, member + later, column - later * k);
  });
}

template <class S, class Tile, class Panel>
bool LaunchTeams(const Call& call, const SubstitutionProblem& problem) {
  const int64_t runs = problem.batch / problem.Repeats(), columns = problem.Repeats() * problem.k;
  const int64_t panels = runs * CeilDiv(columns, Panel::kWidth);
  const int64_t at_once =
      std::clamp<int64_t>(panels * Tile::Team::kThreads / tuning::kEnoughSubstitutionThreads, 1,
                          tuning::kMostPanelsInAChunk);
  const int width = static_cast<int>(std::min(at_once * Panel::kWidth, columns));
  const Chunks chunks{runs, CeilDiv(columns, width), width};

  // Factors too large for shared memory are read where they lie.
  const size_t bytes = Tile::SharedBytes(problem.n);
  const bool fits = bytes <= DeviceFor(call).dynamic_shared_bytes;
  if (!fits && !Tile::kSpills) return false;
  Grid grid = typename Tile::Team{}.GridFor(chunks.runs * chunks.per_run);
  grid.shared_bytes = fits ? bytes : 0;
  Launch(SubstituteByTeam<S, Tile, Panel>, call, grid, problem, fits, chunks);
  return true;
}

template <class S>
bool LaunchSubstitution(const Call& call, const SubstitutionProblem& problem) {
  const auto by_thread = [&]<int kOrder>(Fixed<kOrder>) {
    // Threads that read such matrices in place all ask for the same bank of the cache.
    constexpr bool kCollides = kOrder * kOrder * sizeof(S) % 128 == 0;
    const bool staged = problem.k == 1 && problem.a.count >= call.batch && problem.a.step == 1 &&
                        problem.a.repeats == 1;
    Launch(staged ? SubstituteByThread<S, kOrder, kCollides> : SubstituteByThread<S, kOrder, false>,
           call, AloneTeam<S, kOrder>{}.GridFor(call.batch * problem.k), problem);
  };
  return WithThreadOrder<S>(problem.n, by_thread) || WithTile<S>(problem.n, [&]<class Tile>(Tile) {
           return IsNarrow<S, Tile>(problem.Repeats() * problem.k)
                      ? LaunchTeams<S, Tile, NarrowPanel<Tile>>(call, problem)
                      : LaunchTeams<S, Tile, WidePanel<S, Tile>>(call, problem);
         });
}

}  // namespace

bool Substitute(const Call& call, const SubstitutionProblem& problem) {
  return WithElement(call.dtype, [&]<class S>() { return LaunchSubstitution<S>(call, problem); });
}

}  // namespace jaxkernels::tuned
