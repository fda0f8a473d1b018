#include "algorithms/cholesky.h"
#include "cuda/factorizations/tiles.h"
#include "registry/dispatch.h"
#include "registry/specs/factorizations.h"

namespace jaxkernels {
namespace {

template <class S, int kOrder>
__global__ void CholeskyByThread(CholeskyProblem problem) {
  constexpr Fixed<kOrder> n;
  __shared__ ThreadStage<S, kOrder * kOrder> stage;
  ForEachRound<Team<1>>(problem.batch, [&](const Round& round) {
    stage.Load(problem.a, round);
    if (round.active) {
      const auto mine = SmallMatrix<S>{stage.Mine(), n}.TransposedIf(!problem.lower);
      S entries[kOrder * kOrder];
      const Matrix<S> a{entries, n};
      For(0, n, [&](int i) { For(0, n, [&](int j) { a(i, j) = mine(i, j); }); });
      problem.status[round.item] = static_cast<int32_t>(Cholesky(a, n, problem.symmetrize));
      For(0, n, [&](int i) { For(0, n, [&](int j) { mine(i, j) = a(i, j); }); });
    }
    stage.Store(problem.factor, round);
  });
}

// Right-looking, in registers. Entries above the diagonal end up meaningless. Each step passes its
// column through one of two buffers, which makes one barrier enough.
template <class S, class Tile, int kLength>
__device__ __forceinline__ int FactorTile(S (&a)[Tile::kRows][Tile::kColumns], int n,
                                          S (&buffers)[2][kLength]) {
  using R = RealOf<S>;
  int status = 0;
  JK_UNROLL
  for (int c = 0; c < Tile::kColumns; ++c) {
    const int top = c * Tile::kGroups / Tile::kLanes;  // The first row slot not above the diagonal.
#pragma unroll 1
    for (int group = 0; group < Tile::kGroups; ++group) {
      const int k = c * Tile::kGroups + group;
      if (k >= n) return status;
      S* const column = buffers[k % 2];
      if (Tile::Group() == group) {
        const R root = Sqrt(Shuffle<Tile::kLanes>(Re(a[top][c]), k % Tile::kLanes));
        const R inverse = 1 / root;
        JK_UNROLL
        for (int r = top; r < Tile::kRows; ++r) {
          column[Tile::Row(r)] = a[r][c] =
              Tile::Row(r) == k ? FromParts<S>(root) : a[r][c] * inverse;
        }
      }
      Tile::Team::Sync();
      if (status == 0 && !(Re(column[k]) > 0)) status = k + 1;

      S left[Tile::kRows];
      JK_UNROLL
      for (int r = top; r < Tile::kRows; ++r)
        left[r] = Tile::kGroups == 1 ? a[r][c] : column[Tile::Row(r)];
      JK_UNROLL
      for (int later = c; later < Tile::kColumns; ++later) {
        if (later == c && Tile::Group() <= group) continue;
        const S right = Conj(column[Tile::Column(later)]);
        JK_UNROLL
        for (int r = later * Tile::kGroups / Tile::kLanes; r < Tile::kRows; ++r) {
          a[r][later] = MinusProduct(a[r][later], left[r], right);
        }
      }
    }
  }
  return status;
}

template <class S, class Tile>
__global__ void __launch_bounds__(Tile::Team::kBlockThreads, Tile::kBlocksAtOnce)
    CholeskyByTeam(CholeskyProblem problem, Stage stage) {
  using Team = typename Tile::Team;
  // Sixteen spare bytes put the buffers of neighbouring teams in different banks.
  struct alignas(16) Buffers {
    S columns[2][Tile::kRows * Tile::kLanes];
    char padding[16];
  };
  __shared__ Buffers buffers[Team::kPerBlock];
  const int n = problem.n;
  const bool staged = Tile::kAlwaysStaged || stage.fits;

  ForEachRound<Team>(problem.batch, [&](const Round& round) {
    S* const input = static_cast<S*>(const_cast<void*>(problem.a)) + round.first * n * n;
    S* const output = static_cast<S*>(problem.factor) + round.first * n * n;
    const auto view = [&](S* global) {
      return (staged ? stage.Slot<S>(Team::Index(), n) : SmallMatrix<S>{global, n})
          .TransposedIf(!problem.lower);
    };
    if (staged) {
      StageIn(DynamicShared<S>(), input, round.count * n, stage.columns, WholeBlock<Team>(),
              problem.symmetrize || problem.lower, problem.symmetrize || !problem.lower);
    }

    S a[Tile::kRows][Tile::kColumns];
    RealOf<S> probe = 0;
    const SmallMatrix<S> from = view(input);
    Tile::ForEach(a, [&](S& entry, int r, int j) {
      const int i = Tile::Row(r);
      entry = S{};
      if (j > i || i >= n || !round.active) return;
      entry = i == j               ? FromParts<S>(Re(from(i, i)))
              : problem.symmetrize ? HermitianMean(from(i, j), from(j, i))
                                   : from(i, j);
      probe += ZeroIfFinite(entry);
    });
    const bool non_finite = Team::Any(probe != 0);
    int status = FactorTile<S, Tile>(a, n, buffers[Team::Index()].columns);
    if (non_finite) status = kStatusNonFinite;

    const SmallMatrix<S> to = view(output);
    Tile::ForEach(a, [&](S& entry, int r, int j) {
      const int i = Tile::Row(r);
      if (i < n && j < n) to(i, j) = j > i ? S{} : status == 0 ? entry : AllNaN<S>();
    });
    if (round.active && Team::Rank() == 0) problem.status[round.item] = status;
    if (staged)
      StageOut(output, DynamicShared<S>(), round.count * n, stage.columns, WholeBlock<Team>());
  });
}

template <class S>
void LaunchCholesky(const Call& call, const CholeskyProblem& problem) {
  const auto by_thread = [&]<int kOrder>(Fixed<kOrder>) {
    Launch(CholeskyByThread<S, kOrder>, call, Team<1>::GridFor(call.batch), problem);
  };
  if (WithThreadOrder(problem.n, by_thread)) return;
  WithTile<S>(problem.n, [&]<class Tile>(Tile) {
    Grid grid = Tile::Team::GridFor(call.batch);
    const Stage stage = PlanStage<S, Tile>(grid, problem.n, problem.n);
    Launch(CholeskyByTeam<S, Tile>, call, grid, problem, stage);
  });
}

void RunCholesky(const Call& call) {
  WithElement(call.dtype, [&]<class S>() { LaunchCholesky<S>(call, DecodeCholesky(call)); });
}

const Registration registration{kPotrf, RunCholesky};

}  // namespace
}  // namespace jaxkernels
