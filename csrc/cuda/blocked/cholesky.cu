// A *strip* of columns takes its update from those to its left in one product, and so does each of
// its panels from the earlier ones in the strip. Only the panels' corners are updated step by step.
// A panel takes two launches: one factors its corner, and the other makes the rest.
#include "algorithms/steps/cholesky.h"
#include "cuda/blocked/blocked.h"
#include "cuda/blocked/entries.h"
#include "cuda/blocked/panel.h"
#include "cuda/blocked/product_tile.h"
#include "cuda/blocked/vendor.h"
#include "registry/dispatch.h"

namespace jaxkernels::blocked {
namespace {

// Narrower strips pass through memory more often, and in wider ones few blocks have long sums.
constexpr int StripWidth(int n) { return n <= 256 ? 256 : 128; }

// The lower triangle of what counts as input.
template <class S>
struct Given {
  Stack<S> stack;
  bool symmetrize;

  __device__ __forceinline__ S At(Matrix<S> input, int i, int j) const {
    const S entry = symmetrize ? HermitianMean(input(i, j), input(j, i)) : input(i, j);
    return j == i ? FromParts<S>(Re(input(i, i))) : entry;
  }
};

// Factors a square of order n, which has `first` rows above it.
template <class S>
void FactorCorner(const Wave& wave, const Stack<S>& corner, int first, int n, int32_t* status) {
  const Panel<S> panel(wave, n, n);
  ForEachPart<kPanelWidth>(wave, panel.Block(n),
                           [=] __device__(const BlockTeam& team, int member, int) {
                             panel.Work(team, corner.Of(member), [&](Matrix<S> square) {
                               const int bad = static_cast<int>(FactorCholesky(team, square, n));
                               if (team.Rank() == 0 && bad != 0 && status[member] == 0)
                                 status[member] = first + bad;
                             });
                           });
}

// The rows under the corner at (first, first) of a strip, kRows of them to a block.
template <class S>
struct BelowCorner {
  static constexpr int kRows = sizeof(S) == 16 ? 64 : 128;
  static constexpr int kStride = kPanelWidth + 16 / sizeof(S);  // Rows stay aligned.
  static constexpr Fixed<kPanelWidth> kWidth{};
  using Tile = ProductTile<S, kRows, kPanelWidth>;
  struct alignas(16) Memory {
    union {
      typename Tile::Slabs slabs;
      S rows[kRows][kStride];
    };
    S corner[kPanelWidth][kPanelWidth];
    RealOf<S> inverses[kPanelWidth];
  };

  Given<S> given;
  Stack<S> a;
  Factor<S> left, above;  // The earlier panels, and their conjugate.
  int32_t* status;        // Null unless `given` is the input.
  int n, width, first;

  __device__ __forceinline__ void Run(const BlockTeam& team, int member, int top) const {
    Memory& memory = *DynamicShared<Memory>();
    const Matrix<S> factor = a.Of(member), input = given.stack.Of(member);
    const int count = Min(n - top, int{kRows});
    ShareEntriesOf(team, a, kPanelWidth, kPanelWidth, [&](int i, int j) {
      Fetch<true>(memory.corner[i][j], factor(first + i, first + j));
    });
    if (const int i = team.Rank(); i < kPanelWidth) {
      memory.inverses[i] = 1 / Re(factor(first + i, first + i));
    }
    Tile tile;
    tile.Multiply(memory.slabs, {left, member, top, n}, {above, member, first, n}, first);
    RealOf<S> probe{};
    tile.ForEach([&](int i, int j, S& sum) {
      const int row = top + Min(i, count - 1);
      const S entry = given.At(input, row, first + j);
      probe += ZeroIfFinite(entry);
      sum = entry - sum;
    });
    team.Sync();
    tile.ForEach([&](int i, int j, S sum) { memory.rows[i][j] = sum; });
    FinishFetching();
    team.Sync();

    if (const int start = team.Rank() / kPanelWidth * kPanelWidth; start < count) {
      S row[kPanelWidth];
      Solve(memory, row);
      __syncwarp();
      if (top + start < width) probe += UpdateCorner(memory, row, input, factor, top, count);
    }
    team.Sync();
    ShareEntriesOf(team, a, count, kPanelWidth,
                   [&](int i, int j) { factor(top + i, first + j) = memory.rows[i][j]; });
    ShareEntriesOf(team, a, kPanelWidth, count,
                   [&](int j, int i) { factor(first + j, top + i) = S{}; });
    if (status && probe != 0) status[member] = kStatusNonFinite;
  }

  static __device__ __forceinline__ void Solve(Memory& memory, S (&row)[kPanelWidth]) {
    For(0, kWidth, [&](int j) { row[j] = memory.rows[threadIdx.x][j]; });
    For(0, kWidth, [&](int j) {
      For(0, kWidth, [&](int p) {
        if (p < j) row[j] = MinusProduct(row[j], row[p], Conj(memory.corner[j][p]));
      });
      row[j] = row[j] * memory.inverses[j];
    });
    For(0, kWidth, [&](int j) { memory.rows[threadIdx.x][j] = row[j]; });
  }

  // A warp's rows have a corner of their own, further on. Lanes run along its contiguous side.
  // Returns a sum of ZeroIfFinite over the input that it read.
  __device__ __forceinline__ RealOf<S> UpdateCorner(const Memory& memory,
                                                    const S (&row)[kPanelWidth], Matrix<S> input,
                                                    Matrix<S> factor, int top, int count) const {
    constexpr Fixed<sizeof(S) == 16 ? 2 : 8> kGroup;
    const int own = threadIdx.x, start = own / kPanelWidth * kPanelWidth;
    const bool is_column = a.RowsAreContiguous();
    RealOf<S> probe{};
    JK_ROLLED
    for (int other = start; other < Min(start + kPanelWidth, count); other += kGroup) {
      S entries[kGroup] = {}, sums[kGroup] = {};
      const auto for_each_inside = [&](auto&& body) {
        For(0, kGroup, [&](int g) {
          const int i = is_column ? other + g : own, j = is_column ? own : other + g;
          if (j <= i && i < count) body(g, top + i, top + j);
        });
      };
      for_each_inside([&](int g, int i, int j) {
        entries[g] = first == 0 ? given.At(input, i, j) : factor(i, j);
      });
      For(0, kWidth, [&](int p) {
        For(0, kGroup, [&](int g) {
          sums[g] = PlusProduct(sums[g], row[p], Conj(memory.rows[other + g][p]));
        });
      });
      for_each_inside([&](int g, int i, int j) {
        if (first == 0) probe += ZeroIfFinite(entries[g]);
        factor(i, j) = entries[g] - (is_column ? Conj(sums[g]) : sums[g]);
      });
    }
    return probe;
  }
};

template <class S>
__global__ void __launch_bounds__(kTileThreads, sizeof(S) == 4   ? 4
                                                : sizeof(S) == 8 ? 3
                                                                 : 2)
    FactorBelowCorner(const __grid_constant__ BelowCorner<S> panel, const BlockTeam team,
                      int parts) {
  const int top = panel.first + kPanelWidth + blockIdx.x % parts * panel.kRows;
  panel.Run(team, blockIdx.x / parts, top);
}

template <class S>
void CopyLower(const Wave& wave, const Stack<S>& a, const Given<S>& given, int rows, int columns,
               int32_t* status) {
  const auto lower_triangle = [=] __device__(int member, int i, int j) {
    return j <= i ? given.At(given.stack.Of(member), i, j) : S{};
  };
  Assign(wave, a, rows, columns, lower_triangle, status);
}

// The strip that starts at (first, first) of a matrix of order n.
template <class S>
void FactorStrip(const Wave& wave, const Stack<S>& whole, Given<S> given, int n, int first,
                 int32_t* status) {
  using Below = BelowCorner<S>;
  const int rows = n - first, width = std::min(rows, StripWidth(n));
  const Stack<S> a = whole.From(first, first), left = whole.From(first, 0);
  if (first == 0) {  // The panels read the input themselves.
    CopyLower(wave, a, given, std::min(n, kPanelWidth), std::min(n, kPanelWidth), status);
  } else {
    CopyLower(wave, a, {given.stack.From(first, first), given.symmetrize}, rows, width, status);
    Multiply<S>(wave, Update::kSubtract, a, {left}, {left.Adjoint()}, rows, width, first);
    given = {a, false};
  }
  for (int j = 0; j < width; j += kPanelWidth) {
    FactorCorner(wave, a.From(j, j), first + j, std::min(width - j, kPanelWidth), status);
    const int parts = CeilDiv(std::max(rows - j - kPanelWidth, 0), Below::kRows);
    const Below below{given, a,     {a}, {a.ConjugatedIf(true)}, first == 0 ? status : nullptr,
                      rows,  width, j};
    wave.Launch(FactorBelowCorner<S>, {parts, kTileThreads, sizeof(typename Below::Memory)}, below,
                BlockTeam{{kTileThreads, 1}}, parts);
  }
}

template <class S>
void RunCholesky(Wave wave, const CholeskyProblem& problem, const Vendor* vendor) {
  const int n = problem.n;
  const Given<S> given{wave.Operand<S>(0, n, n).TransposedIf(!problem.lower), problem.symmetrize};
  const Stack<S> a = wave.Result<S>(0, n, n).TransposedIf(!problem.lower);
  int32_t* const status = wave.Result<int32_t>(1, 1, 1).data;
  ClearStatus(wave, status);
  if (vendor) {
    CopyLower(wave, a, given, n, n, status);
    NoteFailures(wave, status, vendor->Run(wave, a, Stack<int32_t>{}));
  } else {
    for (int j = 0; j < n; j += StripWidth(n)) FactorStrip(wave, a, given, n, j, status);
  }
  SpoilFailed(wave, a, n, n, status, /*lower_only=*/true);
}

}  // namespace

bool Cholesky(const Call& call, const CholeskyProblem& problem) {
  return WithElement(call.dtype, [&]<class S>() {
    // By columns, our lower triangle is the upper one of the transpose.
    const cusolver::Task task{cusolver::Task::kCholesky, problem.n, problem.n, problem.lower};
    return ForEachWave(call, task, [&](const Wave& wave, const Vendor* vendor) {
      RunCholesky<S>(wave, problem, vendor);
    });
  });
}

}  // namespace jaxkernels::blocked
