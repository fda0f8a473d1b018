// geqrf, orgqr and the fused QR of a real matrix, on a tile in registers. The tile holds its
// transpose: a group has whole rows, so that its lanes load them directly, and a column's product
// with a reflector needs no shuffle.
#include "algorithms/steps/reflector.h"
#include "cuda/tuned/magnitude.h"
#include "cuda/tuned/tiles.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

// What the threads of a team tell each other.
template <class R, class Tile>
struct alignas(16) QrExchange {
  static constexpr int kVector = 16 / sizeof(R), kGroups = Tile::kGroups;
  static constexpr int kPassed = kGroups == 1 ? 1 : Tile::kRows * Tile::kLanes;
  // Each group's part of a reflector. The padding keeps teams in different banks.
  R vector[kGroups][(CeilDiv(Tile::kColumns, kVector) | 1) * kVector];
  R tau[Tile::kOrder];
  // The rest is for teams of several groups.
  R dots[kGroups][kPassed], top_row[kPassed], weights[kPassed];
  R largest[kGroups], squares[kGroups];
  Reflector<R> reflector;
};

template <class R, class Tile>
class TileQr {
  static constexpr int kGroups = Tile::kGroups, kLanes = Tile::kLanes;
  static constexpr Fixed<Tile::kColumns> kDown{};
  static constexpr Fixed<Tile::kRows> kAcross{};
  using Team = typename Tile::Team;

 public:
  __device__ explicit TileQr(QrExchange<R, Tile>& exchange)
      : exchange_(exchange), vector_(exchange.vector[Tile::Group()]) {}

  // Calls body(i, j, entry) for this thread's entries, padding included.
  template <class Body>
  __device__ __forceinline__ void ForEach(Body&& body) {
    For(0, kDown,
        [&](int i) { For(0, kAcross, [&](int j) { body(Row(i), Column(j), a_[i][j]); }); });
  }

  __device__ __forceinline__ void Factor(int count) {
    JK_UNROLL
    for (int top = 0; top < kDown; ++top) {
      JK_ROLLED
      for (int group = 0; group < kGroups; ++group) {
        if (top * kGroups + group >= count) return;
        Eliminate(top, group);
      }
    }
  }

  // Overwrites `count` reflectors with their product. The rest must be that of the identity.
  __device__ __forceinline__ void FormProduct(int count) {
    JK_UNROLL
    for (int top = kDown - 1; top >= 0; --top) {
      JK_ROLLED
      for (int group = Min(count - top * kGroups, kGroups) - 1; group >= 0; --group) {
        Reflect(top, group);
      }
    }
  }

 private:
  static __device__ int Row(int i) { return Tile::Column(i); }
  static __device__ int Column(int j) { return Tile::Row(j); }
  // The slot that has column k, for a row k in slot `top`.
  static __device__ constexpr int Left(int top) { return top * kGroups / kLanes; }

  // Moves column k, below the diagonal, to `vector_`. The diagonal's place gets `head`.
  __device__ __forceinline__ void TakeColumn(int top, int group, R head) {
    __syncwarp();
    if (Column(Left(top)) == top * kGroups + group) {
      const int lag = Tile::Group() - group;
      For(top, kDown, [&](int i) {
        R& entry = a_[i][Left(top)];
        const bool below = i > top || lag > 0;
        vector_[i] = below ? entry : lag == 0 ? head : 0;
        if (below) entry = 0;
      });
    }
    __syncwarp();
  }

  __device__ __forceinline__ void Multiply(int top, R (&dots)[Tile::kRows]) const {
    // One sum alone would wait for itself.
    constexpr int kChains = Tile::kRows == 1 ? 2 : 1;
    R sums[kChains][Tile::kRows] = {};
    For(top, kDown, [&](int i) {
      For(Left(top), kAcross, [&](int j) { sums[i % kChains][j] += vector_[i] * a_[i][j]; });
    });
    For(Left(top), kAcross,
        [&](int j) { dots[j] = kChains == 1 ? sums[0][j] : sums[0][j] + sums[kChains - 1][j]; });
  }

  __device__ __forceinline__ void Subtract(int top, const R (&weights)[Tile::kRows]) {
    For(top, kDown, [&](int i) {
      For(Left(top), kAcross, [&](int j) { a_[i][j] -= vector_[i] * weights[j]; });
    });
  }

  // Divides the group's part of the column by the power of two below its `largest` entry.
  __device__ __forceinline__ void Normalize(int top, R& largest, R& squares) {
    constexpr Fixed<CeilDiv(Tile::kColumns, kLanes)> kEach;
    const auto for_each_own = [&](auto&& body) {
      For(top / kLanes, kEach, [&](int slot) {
        const int i = slot * kLanes + Tile::Lane();
        if (i >= top && i < kDown) body(vector_[i]);
      });
    };
    unsigned bits = 0;
    for_each_own([&](R entry) { bits = Max(bits, MagnitudeBits(entry)); });
    largest = FromMagnitudeBits<R>(GroupMax<kLanes>(bits));
    squares = 0;
    for_each_own([&](R& entry) { entry *= UnitScale(largest), squares += entry * entry; });
    squares = ReduceLanes(Fixed<kLanes>{}, squares, Plus{});
    __syncwarp();
  }

  // What takes a group's normalised part to the scale of the whole column.
  static __device__ R Rescaling(R largest, R scale) { return PowerOfTwoBelow(largest) * scale; }

  // The first threads each finish a column's sum, and pass on its weight and the reflector.
  __device__ __forceinline__ void JoinGroups(int k) {
    const int j = threadIdx.x;
    __syncthreads();
    if (j < exchange_.kPassed && j >= k / kLanes * kLanes) {
      R largest = 0, squares = 0, dot = 0;
      For(0, Fixed<kGroups>{}, [&](int g) { largest = Max(largest, exchange_.largest[g]); });
      const R head = exchange_.top_row[k], scale = ReflectorScale(head, largest);
      For(0, Fixed<kGroups>{}, [&](int g) {
        const R ratio = Rescaling(exchange_.largest[g], scale);
        squares += exchange_.squares[g] * ratio * ratio;
        dot += exchange_.dots[g][j] * ratio;
      });
      const Reflector<R> reflector = ReflectorFromSums(head, largest, squares);
      exchange_.weights[j] = reflector.tau * (exchange_.top_row[j] + reflector.factor * dot);
      if (j == k) exchange_.reflector = reflector;
    }
    __syncthreads();
  }

  __device__ __forceinline__ void Eliminate(int top, int group) {
    const int k = top * kGroups + group, left = Left(top);
    const bool has_row = Tile::Group() == group;
    R largest, squares, dots[Tile::kRows], weights[Tile::kRows];
    TakeColumn(top, group, 0);
    Normalize(top, largest, squares);
    Multiply(top, dots);
    Reflector<R> reflector;
    if constexpr (kGroups == 1) {
      const R head = Shuffle<kLanes>(a_[top][left], k % kLanes);
      const R ratio = Rescaling(largest, ReflectorScale(head, largest));
      reflector = ReflectorFromSums(head, largest, squares * ratio * ratio);
      For(left, kAcross, [&](int j) {
        weights[j] = reflector.tau * (a_[top][j] + reflector.factor * (dots[j] * ratio));
      });
    } else {
      For(left, kAcross, [&](int j) {
        exchange_.dots[Tile::Group()][Column(j)] = dots[j];
        if (has_row) exchange_.top_row[Column(j)] = a_[top][j];
      });
      if (Tile::Lane() == 0)
        exchange_.largest[Tile::Group()] = largest, exchange_.squares[Tile::Group()] = squares;
      JoinGroups(k);
      reflector = exchange_.reflector;
      For(left, kAcross, [&](int j) { weights[j] = exchange_.weights[Column(j)]; });
    }
    if (Column(left) <= k) weights[left] = 0;
    const R to_reflector = Rescaling(largest, reflector.scale) * reflector.factor;
    For(left, kAcross, [&](int j) {
      if (has_row) a_[top][j] -= weights[j];
      weights[j] *= to_reflector;
    });
    if (Column(left) == k) {
      weights[left] = -to_reflector;
      if (has_row) a_[top][left] = reflector.beta, exchange_.tau[k] = reflector.tau;
    }
    Subtract(top, weights);
  }

  __device__ __forceinline__ void Reflect(int top, int group) {
    const int k = top * kGroups + group, left = Left(top);
    R weights[Tile::kRows];
    TakeColumn(top, group, 1);
    Multiply(top, weights);
    if constexpr (kGroups > 1) {
      For(left, kAcross, [&](int j) { exchange_.dots[Tile::Group()][Column(j)] = weights[j]; });
      __syncthreads();
      if (const int j = threadIdx.x; j < exchange_.kPassed && j >= left * kLanes) {
        R dot = 0;
        For(0, Fixed<kGroups>{}, [&](int g) { dot += exchange_.dots[g][j]; });
        exchange_.weights[j] = dot;
      }
      __syncthreads();
      For(left, kAcross, [&](int j) { weights[j] = exchange_.weights[Column(j)]; });
    }
    For(left, kAcross, [&](int j) { weights[j] *= exchange_.tau[k]; });
    if (Column(left) < k) weights[left] = 0;
    Subtract(top, weights);
  }

  R a_[Tile::kColumns][Tile::kRows];
  QrExchange<R, Tile>& exchange_;
  R* const vector_;
};

template <class R, class Tile>
__global__ void __launch_bounds__(Tile::Team::kBlockThreads, Tile::kBlocksAtOnce)
    QrByTile(const __grid_constant__ QrProblem problem) {
  using Team = typename Tile::Team;
  __shared__ QrExchange<R, Tile> exchanges[Team::kPerBlock];
  QrExchange<R, Tile>& exchange = exchanges[Team{}.Index()];
  const Round round = Team{}.OnlyRound(problem.batch);
  const int m = problem.m, n = problem.n, count = problem.k;
  TileQr<R, Tile> tile(exchange);
  const R* const a = static_cast<const R*>(problem.a) + round.item * m * n;
  tile.ForEach([&](int i, int j, R& entry) { entry = i < m && j < n ? a[i * n + j] : 0; });
  const auto store = [&](void* buffer, int rows, int columns, auto value) {
    R* const result = static_cast<R*>(buffer) + round.item * rows * columns;
    if (!round.active) return;
    tile.ForEach([&](int i, int j, R entry) {
      if (i < rows && j < columns) result[i * columns + j] = value(i, j, entry);
    });
  };
  const auto for_each_tau = [&](auto&& body) {
    Team{}.Sync();
    Share(Team{}, 0, count, [&](int k) { body(exchange.tau[k], round.item * count + k); });
    Team{}.Sync();
  };

  if (problem.goal != QrGoal::kQ) {
    tile.Factor(count);
    store(problem.r, problem.r_rows, n,
          [&](int i, int j, R entry) { return i <= j || problem.tau ? entry : 0; });
  }
  for_each_tau([&](R& tau, int64_t place) {
    if (problem.given_tau) tau = static_cast<const R*>(problem.given_tau)[place];
    if (problem.tau && round.active) static_cast<R*>(problem.tau)[place] = tau;
  });
  if (problem.q_columns == 0) return;
  tile.ForEach([&](int i, int j, R& entry) { entry = i > j && j < count ? entry : i == j; });
  tile.FormProduct(count);
  store(problem.q, m, problem.q_columns, [](int, int, R entry) { return entry; });
}

}  // namespace

bool QrOnTile(const Call& call, const QrProblem& problem) {
  const int columns = std::max(problem.n, problem.q_columns);
  const auto [short_side, long_side] = std::minmax(problem.m, columns);
  return WithElement(call.dtype, [&]<class S>() {
    if constexpr (kIsComplex<S>) {
      return false;
    } else {
      return tuning::FillsATile(long_side, short_side) &&
             WithTile<S>(long_side, [&]<class Given>(Given) {
               using Tile = tuned::Tile<S, Given::kOrder, false>;  // It has no slot to spill.
               Launch(QrByTile<S, Tile>, call, typename Tile::Team{}.GridFor(call.batch), problem);
               return true;
             });
    }
  });
}

}  // namespace jaxkernels::tuned
