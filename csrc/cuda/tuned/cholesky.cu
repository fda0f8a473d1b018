#include "algorithms/steps/cholesky.h"
#include "cuda/tuned/tiles.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class S, int kOrder>
__global__ void CholeskyByThread(CholeskyProblem problem) {
  constexpr Fixed<kOrder> n;
  __shared__ ThreadStage<S, kOrder * kOrder> stage;
  const Round round = FixedTeam<1>{}.OnlyRound(problem.batch);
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

// A square root and its reciprocal, refined from one estimate. Both are NaN unless x > 0.
template <class R>
struct Root {
  R value, inverse;

  __device__ explicit Root(R x) {
    const R estimate = rsqrt(x), rough = x * estimate;
    value = std::fma(std::fma(-rough, rough, x), estimate / 2, rough);
    inverse = std::fma(std::fma(-value, estimate, R{1}), estimate, estimate);
  }
};

// One column of the factor on its way to all threads, ordered so that a thread finds the entries
// for its own columns side by side. The padding keeps groups and teams in different banks.
template <class S, class Tile>
struct alignas(16) PassedColumn {
  S by_group[Tile::kGroups][Tile::kRows * Tile::kLanes / Tile::kGroups + 16 / sizeof(S)];

  __device__ S& operator[](unsigned row) {
    return by_group[row % Tile::kGroups][row / Tile::kGroups];
  }
};

// Right-looking, in registers. Entries above the diagonal or outside the matrix are meaningless,
// and never reach the others.
template <class S, class Tile>
struct TileCholesky {
  S a[Tile::kRows][Tile::kColumns];

  // The first row slot that reaches the diagonal in column slot c.
  static __device__ constexpr int Top(int c) { return c * Tile::kGroups / Tile::kLanes; }

  // Returns a sum of ZeroIfFinite over the input.
  __device__ __forceinline__ RealOf<S> Load(const CholeskyProblem& problem, Matrix<S> slot) {
    RealOf<S> probe = 0;
    // Rows past the last one repeat it, and such columns are zero.
    const auto load = [&](auto entry_at) {
      JK_UNROLL
      for (int c = 0; c < Tile::kColumns; ++c) {
        const int j = Tile::Column(c);
        JK_UNROLL
        for (int r = Top(c); r < Tile::kRows; ++r) {
          const int i = Min(Tile::Row(r), problem.n - 1);
          const S entry = j <= (r == Top(c) ? i : problem.n - 1) ? entry_at(i, j) : S{};
          a[r][c] = FromParts<S>(Re(entry), i == j ? 0 : Im(entry));
          probe += ZeroIfFinite(a[r][c]);
        }
      }
    };
    if (problem.symmetrize) {
      load([&](int i, int j) { return HermitianMean(slot(i, j), slot(j, i)); });
    } else if (problem.lower) {
      load([&](int i, int j) { return slot(i, j); });
    } else {
      load([&](int i, int j) { return Conj(slot(j, i)); });
    }
    return probe;
  }

  // Steps use the two buffers in turn, which makes one barrier a step enough.
  __device__ __forceinline__ int Factor(int n, PassedColumn<S, Tile> (&buffers)[2]) {
    int good = 0;
    JK_UNROLL
    for (int c = 0; c < Tile::kColumns; ++c) {
      JK_ROLLED
      for (int group = 0; group < Tile::kGroups; ++group) {
        const int k = c * Tile::kGroups + group;
        if (k >= n) return good;
        Eliminate(k, c, group, buffers[k % 2]);
        good += Re(buffers[k % 2][k]) > 0;  // After a bad pivot, all are NaN.
      }
    }
    return good;
  }

  __device__ __forceinline__ void Eliminate(int k, int c, int group,
                                            PassedColumn<S, Tile>& column) {
    if (Tile::Group() == group) {
      const Root root(Shuffle<Tile::kLanes>(Re(a[Top(c)][c]), k % Tile::kLanes));
      JK_UNROLL
      for (int r = Top(c); r < Tile::kRows; ++r) {
        a[r][c] = Select(Tile::Row(r) == k, FromParts<S>(root.value), a[r][c] * root.inverse);
        column[Tile::Row(r)] = a[r][c];
      }
    }
    typename Tile::Team{}.Sync();
    S left[Tile::kRows];
    JK_UNROLL
    for (int r = Top(c); r < Tile::kRows; ++r)
      left[r] = Tile::kGroups == 1 ? a[r][c] : column[Tile::Row(r)];
    JK_UNROLL
    for (int later = c; later < Tile::kColumns; ++later) {
      if (later == c && Tile::Group() <= group) continue;
      const S right = Conj(column.by_group[Tile::Group()][later]);
      JK_UNROLL
      for (int r = Top(later); r < Tile::kRows; ++r)
        a[r][later] = MinusProduct(a[r][later], left[r], right);
    }
  }

  __device__ __forceinline__ void Store(const CholeskyProblem& problem, Matrix<S> slot,
                                        bool failed) {
    const RealOf<S> scale = failed ? NotANumber<RealOf<S>>() : 1;
    const auto store = [&](auto put) {
      JK_UNROLL
      for (int r = 0; r < Tile::kRows; ++r) {
        if (Tile::Row(r) >= problem.n) continue;
        JK_UNROLL
        for (int c = 0; c < Tile::kColumns; ++c) {
          const int i = Tile::Row(r), j = Tile::Column(c);
          put(i, j, r > Top(c) || (r == Top(c) && j <= i) ? a[r][c] * scale : S{});
        }
      }
    };
    if (problem.lower) {
      store([&](int i, int j, S entry) { slot(i, j) = entry; });
    } else {
      store([&](int i, int j, S entry) {
        if (j < problem.n) slot(j, i) = j <= i ? Conj(entry) : S{};
      });
    }
  }
};

template <class S, class Tile>
__global__ void __launch_bounds__(Tile::Team::kBlockThreads, Tile::kBlocksAtOnce)
    CholeskyByTeam(CholeskyProblem problem, TileSlots<S, Tile> slots) {
  using Team = typename Tile::Team;
  __shared__ PassedColumn<S, Tile> buffers[Team::kPerBlock][2];
  const Round round = slots.Members(problem.batch);
  slots.Load(problem.a, round, problem.symmetrize || problem.lower,
             problem.symmetrize || !problem.lower);

  TileCholesky<S, Tile> tile;
  const bool non_finite = Team{}.Any(tile.Load(problem, slots.Mine()) != 0);
  const int good = tile.Factor(problem.n, buffers[Team{}.Index()]);
  const int status = non_finite ? kStatusNonFinite : good == problem.n ? 0 : good + 1;
  tile.Store(problem, slots.Mine(), status != 0);
  if (round.active && Team{}.Rank() == 0) problem.status[round.item] = status;
  slots.Store(problem.factor, round);
}

template <class S>
bool LaunchCholesky(const Call& call, const CholeskyProblem& problem) {
  const auto by_thread = [&]<int kOrder>(Fixed<kOrder>) {
    Launch(CholeskyByThread<S, kOrder>, call, FixedTeam<1>{}.GridFor(call.batch), problem);
  };
  return WithThreadOrder<S>(problem.n, by_thread) || WithTile<S>(problem.n, [&]<class Tile>(Tile) {
           return LaunchWithSlots(CholeskyByTeam<S, Tile>, call, problem, problem.n, problem.n);
         });
}

}  // namespace

bool Cholesky(const Call& call, const CholeskyProblem& problem) {
  return WithElement(call.dtype, [&]<class S>() { return LaunchCholesky<S>(call, problem); });
}

}  // namespace jaxkernels::tuned
