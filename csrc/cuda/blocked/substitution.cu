#include "algorithms/steps/pivoting.h"
#include "cuda/blocked/blocked.h"
#include "cuda/blocked/entries.h"
#include "cuda/blocked/product.h"
#include "cuda/blocked/substitution.h"
#include "registry/dispatch.h"

namespace jaxkernels::blocked {
namespace {

template <class S>
constexpr int kColumnsABlock = sizeof(S) == 16 ? 64 : 128;
constexpr int kVectorThreads = 8 * kPanelWidth;

// Starts to copy the entries of a triangle on the diagonal.
template <class S>
__device__ __forceinline__ void FetchTriangle(const BlockTeam& team, const Stack<S>& stack,
                                              Matrix<S> to, Matrix<S> from, int n) {
  ShareEntriesOf(team, stack, n, n, [&](int i, int j) {
    if (j <= i) Fetch<true>(to(i, j), from(i, j));
  });
}

// A thread for each right-hand side. To solve with conj(a), it conjugates that before and after.
template <class S>
__device__ __forceinline__ void SolveColumns(const BlockTeam& team, int member,
                                             const LowerTriangle<S>& triangle,
                                             const Stack<S>& stack, Matrix<S> x, int n, int k) {
  constexpr Fixed<kPanelWidth> width;
  const Matrix<S> a{DynamicShared<S>(), kPanelWidth};
  const Matrix<S> copy{a.data + kPanelWidth * kPanelWidth, kColumnsABlock<S> + 1};
  FetchTriangle(team, triangle.a, a, triangle.a.Of(member), n);
  ShareEntriesOf(team, stack, n, k, [&](int i, int j) { Fetch<true>(copy(i, j), x(i, j)); });
  FinishFetching();
  team.Sync();
  if (const int j = team.Rank(); j < k) {
    S solved[kPanelWidth] = {};
    For(0, width, [&](int i) {
      if (i >= n) return;
      S sum = triangle.a.Value(copy(i, j));
      For(0, width, [&](int p) {
        if (p < i) sum = MinusProduct(sum, a(i, p), solved[p]);
      });
      if (triangle.diagonal == triangle.kStored) {
        sum = Divisor<S>(a(i, i)).Divide(sum);
      } else if (triangle.diagonal == triangle.kReciprocals) {
        sum = sum * triangle.reciprocals.Value(triangle.reciprocals.Of(member)[i]);
      }
      solved[i] = sum;
      copy(i, j) = triangle.a.Value(sum);
    });
  }
  team.Sync();
  ShareEntriesOf(team, stack, n, k, [&](int i, int j) { x(i, j) = copy(i, j); });
}

// A block for one right-hand side, which it keeps in shared memory. Eight threads share each row's
// product with what is solved, which suits a transposed view too.
template <class S>
__device__ __forceinline__ void SolveVector(const BlockTeam& team, int member,
                                            const LowerTriangle<S>& triangle, Matrix<S> x, int n) {
  const Matrix<S> a = triangle.a.Of(member), corner{DynamicShared<S>(), kPanelWidth + 1};
  S* const solved = corner.data + kPanelWidth * corner.row_stride;
  ForEach(team, 0, n, [&](int i) { solved[i] = triangle.a.Value(x[i]); });
  for (int first = 0; first < n; first += kPanelWidth) {
    const int count = Min(n - first, kPanelWidth), row = team.Rank() / 8, lane = team.Rank();
    FetchTriangle(team, triangle.a, corner, a.From(first, first), count);
    S sums[4] = {};
    for (int j = team.Rank() % 8; j < first && row < count; j += kPanelWidth) {
      For(0, Fixed<4>{}, [&](int p) {
        sums[p] = PlusProduct(sums[p], a(first + row, j + 8 * p), solved[j + 8 * p]);
      });
    }
    const S sum = ReduceLanes(Fixed<8>{}, (sums[0] + sums[1]) + (sums[2] + sums[3]), Plus{});
    if (team.Rank() % 8 == 0 && row < count) solved[first + row] = solved[first + row] - sum;
    FinishFetching();
    team.Sync();
    if (lane < kPanelWidth) {
      const bool divides = triangle.diagonal == triangle.kStored && lane < count;
      const Divisor<S> divisor(divides ? corner(lane, lane) : FromParts<S>(1));
      S mine = lane < count ? solved[first + lane] : S{};
      for (int p = 0; p < count; ++p) {
        if (divides && lane == p) mine = divisor.Divide(mine);
        const S above = Shuffle<kPanelWidth>(mine, p);
        if (lane > p && lane < count) mine = MinusProduct(mine, corner(lane, p), above);
      }
      if (lane < count) solved[first + lane] = mine;
    }
    team.Sync();
  }
  Share(team, 0, n, [&](int i) { x[i] = triangle.a.Value(solved[i]); });
}

template <class S>
void SolveLower(const Wave& wave, const LowerTriangle<S>& triangle, const Stack<S>& x, int n,
                int k) {
  const size_t bytes = sizeof(S) * (kPanelWidth * (kPanelWidth + 1) + n);
  if (k <= tuning::kMostSeparateVectors && bytes <= DeviceFor(wave.call()).dynamic_shared_bytes) {
    return ForEachPart<kVectorThreads>(
        wave, {k, kVectorThreads, bytes}, [=] __device__(const BlockTeam& team, int member, int j) {
          SolveVector(team, member, triangle, x.Of(member).Column(j), n);
        });
  }
  for (int i = 0; i < n; i += kPanelWidth) {
    const int rows = std::min(n - i, kPanelWidth);
    Multiply<S>(wave, Update::kSubtract, x.From(i, 0), {triangle.a.From(i, 0)}, {x}, rows, k, i);
    SolveSmall<S>(wave, {triangle.a.From(i, i), triangle.diagonal}, x.From(i, 0), rows, k);
  }
}

template <class S>
void ExchangeRows(const Wave& wave, const Stack<int32_t>& pivots, bool undo, const Stack<S>& x,
                  int n, int k) {
  constexpr int kThreads = 64;
  ForEachPart<kThreads>(wave, {CeilDiv(k, kThreads), kThreads},
                        [=] __device__(const BlockTeam& team, int member, int part) {
                          const int j = part * kThreads + team.Rank();
                          if (j >= k) return;
                          const Matrix<S> column = x.Of(member).Column(j);
                          const int32_t* const others = pivots.Of(member).data;
                          for (int step = 0; step < n; ++step) {
                            const int i = undo ? n - 1 - step : step;
                            Exchange(column[i], column[SafePivot(others[i], i, n)]);
                          }
                        });
}

template <class S>
void RunSubstitution(const Wave& wave, const SubstitutionProblem& problem) {
  const int n = problem.n, k = problem.k;
  const int rows = problem.in_rows ? k : n, columns = problem.in_rows ? n : k;
  const bool pivoted = problem.sweeps.pivoting != Pivoting::kNone;
  const Stack<S> x = wave.Result<S>(0, rows, columns);
  Copy(wave, x, wave.Operand<S>(pivoted ? 2 : 1, rows, columns), rows, columns);
  Substitute(wave, problem.sweeps, wave.Operand<S>(0, n, n),
             pivoted ? wave.Operand<int32_t>(1, 1, n) : Stack<int32_t>{},
             x.TransposedIf(problem.in_rows), n, k);
}

}  // namespace

template <class S>
void SolveSmall(const Wave& wave, const LowerTriangle<S>& triangle, const Stack<S>& x, int n,
                int k) {
  constexpr int kColumns = kColumnsABlock<S>;
  const size_t bytes = sizeof(S) * kPanelWidth * (kPanelWidth + kColumns + 1);
  ForEachPart<kColumns>(wave, {CeilDiv(k, kColumns), kColumns, bytes},
                        [=] __device__(const BlockTeam& team, int member, int part) {
                          const int first = part * kColumns;
                          SolveColumns(team, member, triangle, x, x.Of(member).From(0, first), n,
                                       Min(k - first, int{kColumns}));
                        });
}

template <class S>
void Substitute(const Wave& wave, const Sweeps& sweeps, const Stack<S>& a,
                const Stack<int32_t>& pivots, const Stack<S>& x, int n, int k) {
  const auto triangle = [](const Stack<S>& view, const Sweep& sweep) {
    return LowerTriangle<S>{view.TransposedIf(sweep.transpose).ConjugatedIf(sweep.conjugate),
                            sweep.unit ? LowerTriangle<S>::kUnit : LowerTriangle<S>::kStored};
  };
  if (sweeps.pivoting == Pivoting::kBefore) ExchangeRows(wave, pivots, false, x, n, k);
  if (sweeps.forward.active) SolveLower(wave, triangle(a, sweeps.forward), x, n, k);
  if (sweeps.backward.active) {
    SolveLower(wave, triangle(a.Reversed(n), sweeps.backward), x.RowsReversed(n), n, k);
  }
  if (sweeps.pivoting == Pivoting::kAfter) ExchangeRows(wave, pivots, true, x, n, k);
}

#define INSTANTIATE(S)                                                                         \
  template void SolveSmall(const Wave&, const LowerTriangle<S>&, const Stack<S>&, int, int);   \
  template void Substitute(const Wave&, const Sweeps&, const Stack<S>&, const Stack<int32_t>&, \
                           const Stack<S>&, int, int);
JK_FOR_EACH_ELEMENT(INSTANTIATE)

bool Substitute(const Call& call, const SubstitutionProblem& problem) {
  if (call.forecast && call.forecast->method && problem.k <= tuning::kMostSeparateVectors) {
    call.forecast->method = "by vector";
  }
  return WithElement(call.dtype, [&]<class S>() {
    return ForEachWave(call, [&](const Wave& wave) { RunSubstitution<S>(wave, problem); });
  });
}

}  // namespace jaxkernels::blocked
