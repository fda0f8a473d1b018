// The five LU targets.
#include <numeric>

#include "algorithms/steps/determinant.h"
#include "algorithms/steps/lu.h"
#include "cuda/tuned/careful_lu.h"
#include "cuda/tuned/tile_substitution.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class S>
__device__ __forceinline__ void StoreDeterminant(const LuProblem& problem, int64_t member,
                                                 const Determinant<S>& determinant) {
  const bool log = problem.goal == LuGoal::kSlogdet;
  static_cast<S*>(problem.out)[member] = log ? determinant.Sign() : determinant.Value();
  if (log) static_cast<RealOf<S>*>(problem.logabsdet)[member] = determinant.LogAbs();
}

template <class S, int kOrder>
__device__ __forceinline__ void RunLuThread(const LuProblem& problem, int64_t member, S* staged) {
  constexpr Fixed<kOrder> n;
  constexpr Fixed<kOrder * kOrder> area;
  S entries[kOrder * kOrder], x[kOrder];
  RealOf<S> pivots[kOrder], order[kOrder];
  const Matrix<S> a{entries, n}, column{x, 1};
  For(0, area, [&](int i) { entries[i] = staged[i]; });
  RealOf<S> probe = ProbeFinite(SerialTeam{}, a, n, n);
  const RealOf<S> status = jaxkernels::Lu(a, n, n, pivots);

  if (problem.goal == LuGoal::kFactors) {
    For(0, area, [&](int i) { staged[i] = entries[i]; });
    For(0, n, [&](int i) { problem.pivots[member * n + i] = static_cast<int32_t>(pivots[i]); });
  } else if (problem.goal == LuGoal::kSolve) {
    for (int64_t j = 0, k = problem.k; j < k; ++j) {
      const int64_t start = member * n * k + j;
      For(0, n, [&](int i) { x[i] = static_cast<const S*>(problem.b)[start + i * k]; });
      probe += ProbeFinite(SerialTeam{}, column, n, Fixed<1>{});
      SolveWithLu(a, pivots, column, n, Fixed<1>{});
      For(0, n, [&](int i) { static_cast<S*>(problem.out)[start + i * k] = x[i]; });
    }
  } else if (problem.goal == LuGoal::kInverse) {
    RowOrder(pivots, n, order);
#pragma unroll(kOrder <= 4 ? 4 : 1)
    for (int j = 0; j < kOrder; ++j) {
      InvertWithLu(a, order, column, n, j, Fixed<1>{});
      For(0, n, [&](int i) { staged[i * n + j] = x[i]; });
    }
  } else {
    return StoreDeterminant(problem, member, DeterminantOfLu(a, pivots, n));
  }
  problem.status[member] = static_cast<int32_t>(WithInputStatus(status, probe));
}

template <class S, int kOrder>
__global__ void LuByThread(LuProblem problem) {
  __shared__ ThreadStage<S, kOrder * kOrder, AloneTeam<S, kOrder>> stage;
  const Round round = AloneTeam<S, kOrder>{}.OnlyRound(problem.batch);
  stage.Load(problem.a, round);
  if (round.active) RunLuThread<S, kOrder>(problem, round.item, stage.Mine());
  if (problem.goal == LuGoal::kFactors || problem.goal == LuGoal::kInverse) {
    stage.Store(problem.out, round);
  }
}

// A member that a thread loads for itself, in pieces of up to 16 bytes.
template <class S, int kOrder>
struct alignas(std::gcd(kOrder * kOrder * sizeof(S), 16)) WholeMember {
  S entries[kOrder * kOrder];
};

template <class S, int kOrder>
__global__ void DeterminantByThread(LuProblem problem) {
  using Member = WholeMember<S, kOrder>;
  constexpr Fixed<kOrder> n;
  constexpr int kPerThread = tuning::UnstagedPerThread(sizeof(Member));
  constexpr Fixed<kPerThread> count;
  const auto number = [](int i) {
    return (int64_t{blockIdx.x} * kPerThread + i) * tuning::kUnstagedThreads + threadIdx.x;
  };
  Member members[kPerThread];
  For(0, count, [&](int i) {
    members[i] = static_cast<const Member*>(problem.a)[Min(number(i), problem.batch - 1)];
  });
  For(0, count, [&](int i) {
    const Matrix<S> a{members[i].entries, n};
    RealOf<S> pivots[kOrder];
    jaxkernels::Lu(a, n, n, pivots);
    if (number(i) < problem.batch) {
      StoreDeterminant(problem, number(i), DeterminantOfLu(a, pivots, n));
    }
  });
}

template <class S, int kOrder>
void LaunchByThread(const Call& call, const LuProblem& problem) {
  using Member = WholeMember<S, kOrder>;
  if constexpr (sizeof(Member) <= tuning::kMostUnstagedBytes) {
    const bool aligned = reinterpret_cast<uintptr_t>(problem.a) % alignof(Member) == 0;
    if (aligned && (problem.goal == LuGoal::kDet || problem.goal == LuGoal::kSlogdet)) {
      const int per_block = tuning::UnstagedPerThread(sizeof(Member)) * tuning::kUnstagedThreads;
      const Grid grid{CeilDiv(call.batch, per_block), tuning::kUnstagedThreads};
      return Launch(DeterminantByThread<S, kOrder>, call, grid, problem);
    }
  }
  Launch(LuByThread<S, kOrder>, call, AloneTeam<S, kOrder>{}.GridFor(call.batch), problem);
}

template <class S, class Tile>
__device__ __forceinline__ Determinant<S> TeamDeterminant(const LuExchange<S, Tile>& exchange,
                                                          int n) {
  Determinant<S> part;
  for (int i = Tile::Lane(); i < n; i += Tile::kLanes) {
    part.Include(exchange.diagonal[i], exchange.pivots[i] != i);
  }
  return ReduceLanes(Fixed<Tile::kLanes>{}, part, [](Determinant<S> a, const Determinant<S>& b) {
    a.Include(b);
    return a;
  });
}

// Counted from 1, or else 0.
template <class S, class Tile>
__device__ __forceinline__ int FirstZeroPivot(const LuExchange<S, Tile>& exchange, int steps) {
  int from_end = 0;
  For(0, Fixed<Tile::kRows>{}, [&](int r) {
    const int k = Tile::Row(r);
    if (k < steps && IsZeroPivot(exchange.diagonal[k])) from_end = Max(from_end, steps - k);
  });
  from_end = GroupMax<Tile::kLanes>(from_end);
  return from_end == 0 ? 0 : steps - from_end + 1;
}

// Solves for the member's right-hand sides, or for the identity.
template <class S, class Tile>
__device__ __forceinline__ RealOf<S> TeamSolve(const LuProblem& problem, const Round& round,
                                               Matrix<S> lu, LuExchange<S, Tile>& exchange) {
  const int n = problem.n, k = problem.k;
  typename Tile::Team{}.Sync();
  for (int i = typename Tile::Team{}.Rank(); i < n; i += Tile::Team::kThreads) {
    exchange.diagonal[i] = Reciprocal(exchange.diagonal[i]);
  }
  typename Tile::Team{}.Sync();
  const Factors<S> factors{lu, exchange.diagonal, exchange.order, n};
  const auto locate = [&](int column) {
    const int64_t start = round.item * n * k + column;
    return RightHandSide<S>{problem.b ? static_cast<const S*>(problem.b) + start : nullptr,
                            round.active ? static_cast<S*>(problem.out) + start : nullptr, k,
                            column};
  };
  constexpr Sweeps kSweeps = LuSweeps(false, false);
  return IsNarrow<S, Tile>(k) ? SolvePanels<NarrowPanel<Tile>>(kSweeps, factors, k, locate)
                              : SolvePanels<WidePanel<S, Tile>>(kSweeps, factors, k, locate);
}

template <class S, class Tile>
__global__ void __launch_bounds__(Tile::Team::kBlockThreads, Tile::kBlocksAtOnce)
    LuByTeam(LuProblem problem, TileSlots<S, Tile> slots) {
  using Team = typename Tile::Team;
  __shared__ LuExchange<S, Tile> exchanges[Team::kPerBlock];
  LuExchange<S, Tile>& exchange = exchanges[Team{}.Index()];
  const int m = problem.m, n = problem.n, steps = Min(m, n);
  const Round round = slots.Members(problem.batch);
  const bool reports = round.active && Team{}.Rank() == 0;
  slots.Load(problem.a, round);

  TileLu<S, Tile> tile(slots.Mine(), exchange);
  RealOf<S> probe = tile.Load(m, n);
  tile.Factor(steps, n);
  const Matrix<const S> input{static_cast<const S*>(problem.a) + round.item * m * n, n};
  const bool determinant_alone = problem.goal == LuGoal::kDet || problem.goal == LuGoal::kSlogdet;
  const Matrix<const S> nearest =
      tile.kRolls ? input : Matrix<const S>{slots.Mine().data, Tile::kStride};
  const bool doubts = round.active && HasDoubtfulPivot(tile, nearest, steps, exchange);
  if (!determinant_alone) tile.Store();
  if (Team{}.Any(doubts)) FactorCarefully(input, slots.Mine(), m, n, exchange);
  __syncthreads();
  if (determinant_alone) {
    if (Tile::Group() != 0) return;
    const Determinant<S> determinant = TeamDeterminant(exchange, steps);
    if (reports) StoreDeterminant(problem, round.item, determinant);
    return;
  }

  const int status = FirstZeroPivot(exchange, steps);
  if (problem.goal == LuGoal::kFactors) {
    for (int i = Team{}.Rank(); i < steps && round.active; i += Team::kThreads) {
      problem.pivots[round.item * steps + i] = exchange.pivots[i];
    }
    slots.Store(problem.out, round);
  } else {
    probe += TeamSolve(problem, round, slots.Mine(), exchange);
  }
  const bool non_finite = Team{}.Any(probe != 0);
  if (reports) problem.status[round.item] = non_finite ? kStatusNonFinite : status;
}

template <class S>
bool LaunchLu(const Call& call, const LuProblem& problem) {
  const auto by_thread = [&]<int kOrder>(Fixed<kOrder>) {
    LaunchByThread<S, kOrder>(call, problem);
  };
  if (problem.m == problem.n &&
      WithOrder<tuning::LargestFactoredAlone(kIsComplex<S>)>(problem.n, by_thread))
    return true;
  return WithTile<S, tuning::IsLuHeavy>(std::max(problem.m, problem.n), [&]<class Tile>(Tile) {
    return LaunchWithSlots(LuByTeam<S, Tile>, call, problem, problem.m, problem.n);
  });
}

}  // namespace

bool Lu(const Call& call, const LuProblem& problem) {
  return WithElement(call.dtype, [&]<class S>() { return LaunchLu<S>(call, problem); });
}

}  // namespace jaxkernels::tuned
