// Left-looking, by panels of columns. Each takes three launches: a product of what lies to its
// left, the factorisation of its corner, and the solves for the rows below that.
#include "cuda/blocked/blocked.h"
#include "cuda/blocked/entries.h"
#include "cuda/blocked/product.h"
#include "cuda/blocked/vendor.h"
#include "cuda/tuned/tile_cholesky.h"
#include "registry/dispatch.h"

namespace jaxkernels::blocked {
namespace {

template <class S>
constexpr int kWidth = kIsComplex<S> ? 32 : 64;

// The columns of a panel, from its corner down.
template <class S>
struct CholeskyPanel {
  static constexpr int kStride = tuned::PaddedLength(kWidth<S>);
  Stack<S> input, factor;  // Past the first panel, `factor` holds the product to subtract.
  int32_t* status;
  int first, rows;
  bool symmetrize;

  // A warp's 32 rows from `top`, or with kCorner their part of the lower triangle. The rest is
  // zero.
  template <bool kCorner>
  __device__ __forceinline__ void Gather(int member, int top, Matrix<S> to) const {
    const Matrix<S> given = input.Of(member), product = factor.Of(member);
    const auto counts = [&](int i, int j) { return top + i < rows && (!kCorner || j <= top + i); };
    const RealOf<S> share = symmetrize ? 0.5 : 1;
    const bool contiguous = factor.RowsAreContiguous();
    RealOf<S> probe = 0;
    Pass(
        contiguous,
        [&](int i, int j) {
          S entry = counts(i, j) ? given(top + i, j) : S{};
          if (kCorner && j == top + i) entry = FromParts<S>(Re(entry));
          probe += ZeroIfFinite(entry);
          return entry * share - (first > 0 && counts(i, j) ? product(top + i, j) : S{});
        },
        [&](int i, int j, S value) { to(i, j) = value; });
    __syncwarp();
    if (symmetrize) {
      Pass(
          !contiguous,
          [&](int i, int j) {
            const S entry = counts(i, j) ? given(j, top + i) : S{};
            return kCorner && j == top + i ? FromParts<S>(Re(entry)) : Conj(entry);
          },
          [&](int i, int j, S entry) {
            probe += ZeroIfFinite(entry);
            to(i, j) = to(i, j) + entry * share;
          });
    }
    if (probe != 0) status[member] = kStatusNonFinite;
  }

  // Calls use(i, j, read(i, j)) for 32 rows, with many reads under way at a time.
  template <class Read, class Use>
  static __device__ __forceinline__ void Pass(bool rows_are_contiguous, Read&& read, Use&& use) {
    constexpr Fixed<sizeof(S) == 16 ? 8 : 16> kAtOnce;
    constexpr int kParts = kWidth<S> / 32;
    const int lane = threadIdx.x % 32;
    const auto run = [&](auto row, auto column) {
      JK_ROLLED
      for (int start = 0; start < kWidth<S>; start += kAtOnce) {
        S values[kAtOnce.value];
        For(0, kAtOnce, [&](int e) { values[e] = read(row(start, e), column(start, e)); });
        For(0, kAtOnce, [&](int e) { use(row(start, e), column(start, e), values[e]); });
      }
    };
    if (rows_are_contiguous) {
      run([](int start, int e) { return start / kParts + e / kParts; },
          [=](int, int e) { return e % kParts * 32 + lane; });
    } else {
      run([=](int, int) { return lane; }, [](int start, int e) { return start + e; });
    }
  }
};

template <class S>
using CornerTile = tuned::Tile<S, kWidth<S>, false>;

template <class S>
__global__ void __launch_bounds__(CornerTile<S>::Team::kThreads)
    FactorCorner(const __grid_constant__ CholeskyPanel<S> panel) {
  using Tile = CornerTile<S>;
  __shared__ tuned::PassedColumn<S, Tile> buffers[2];
  __shared__ S entries[kWidth<S> * Tile::kStride];
  const Matrix<S> slot{entries, Tile::kStride};
  const int member = blockIdx.x, n = Min(panel.rows, kWidth<S>), top = threadIdx.x / 32 * 32;
  if (top < n) panel.template Gather<true>(member, top, slot.From(top, 0));
  __syncthreads();
  tuned::TileCholesky<S, Tile> tile;
  tile.Load({n, true, false}, slot);
  const int good = tile.Factor(n, buffers);
  tile.Store({n, true, false}, slot, false);
  __syncthreads();
  if (threadIdx.x == 0 && good < n && panel.status[member] == 0) {
    panel.status[member] = panel.first + good + 1;
  }
  const Matrix<S> factor = panel.factor.Of(member);
  if (top >= n) return;
  panel.Pass(
      panel.factor.RowsAreContiguous(), [&](int i, int j) { return slot(top + i, j); },
      [&](int i, int j, S entry) {
        if (top + i < n && j < n) factor(top + i, j) = entry;
      });
}

template <class S>
struct alignas(16) BelowMemory {
  static constexpr int kWarps = sizeof(S) == 4 ? 4 : 2, kPacket = 16 / sizeof(S);
  // Row j of the corner starts at a multiple of 16 bytes, and ends in its diagonal's reciprocal.
  static __device__ constexpr int Start(int j) {
    return (j / kPacket + 1) * (j / kPacket * kPacket + 2 * (j % kPacket)) * kPacket / 2;
  }
  S corner[kWidth<S> * (kWidth<S> + kPacket) / 2];
  S rows[kWarps][32 * CholeskyPanel<S>::kStride];
};

// A thread for each row.
template <class S>
__global__ void __launch_bounds__(32 * BelowMemory<S>::kWarps)
    SolveBelowCorner(const __grid_constant__ CholeskyPanel<S> panel, int parts) {
  using Memory = BelowMemory<S>;
  constexpr Fixed<kWidth<S>> width;
  Memory& memory = *DynamicShared<Memory>();
  const int member = blockIdx.x / parts, warp = threadIdx.x / 32;
  const int top = width + 32 * (blockIdx.x % parts * Memory::kWarps + warp);
  const Matrix<S> factor = panel.factor.Of(member), rows{memory.rows[warp], panel.kStride};
  const bool contiguous = panel.factor.RowsAreContiguous();
#pragma unroll 4
  for (unsigned flat = threadIdx.x; flat < width * width; flat += 32 * Memory::kWarps) {
    const int i = contiguous ? flat / width : flat % width,
              j = contiguous ? flat % width : flat / width;
    if (j < i) Fetch<true>(memory.corner[Memory::Start(i) + j], factor(i, j));
  }
  if (const int i = threadIdx.x; i < width) {
    memory.corner[Memory::Start(i) + i] = FromParts<S>(1 / Re(factor(i, i)));
  }
  if (top < panel.rows) panel.template Gather<false>(member, top, rows);
  FinishFetching();
  __syncthreads();
  if (top >= panel.rows) return;

  S row[kWidth<S>] = {};
  S* const own = &rows(threadIdx.x % 32, 0);
  For(0, width, [&](int j) {
    const S* const above = memory.corner + Memory::Start(j);
    S sums[2] = {own[j], S{}};
    For(0, width, [&](int p) {
      if (p < j) sums[p % 2] = MinusProduct(sums[p % 2], row[p], Conj(above[p]));
    });
    own[j] = row[j] = (sums[0] + sums[1]) * Re(above[j]);
  });
  __syncwarp();
  panel.Pass(
      contiguous, [&](int i, int j) { return rows(i, j); },
      [&](int i, int j, S entry) {
        if (top + i < panel.rows) factor(top + i, j) = entry;
      });
  panel.Pass(
      !contiguous, [](int, int) { return S{}; },
      [&](int i, int j, S zero) {
        if (top + i < panel.rows) factor(j, top + i) = zero;
      });
}

template <class S>
void FactorPanels(const Wave& wave, const Stack<S>& input, bool symmetrize, const Stack<S>& a,
                  int n, int32_t* status) {
  using Below = BelowMemory<S>;
  for (int j = 0; j < n; j += kWidth<S>) {
    const int rows = n - j, width = std::min(rows, kWidth<S>);
    const Stack<S> left = a.From(j, 0);
    Multiply<S>(wave, Update::kSet, a.From(j, j), {left}, {left.Adjoint()}, rows, width, j);
    const CholeskyPanel<S> panel{input.From(j, j), a.From(j, j), status, j, rows, symmetrize};
    wave.Launch(FactorCorner<S>, {1, CornerTile<S>::Team::kThreads}, panel);
    const int parts = CeilDiv(rows - width, 32 * Below::kWarps);
    wave.Launch(SolveBelowCorner<S>, {parts, 32 * Below::kWarps, sizeof(Below)}, panel, parts);
  }
}

template <class S>
void CopyLower(const Wave& wave, const Stack<S>& input, bool symmetrize, const Stack<S>& a, int n,
               int32_t* status) {
  const auto lower_triangle = [=] __device__(int member, int i, int j) {
    const Matrix<S> given = input.Of(member);
    if (j >= i) return FromParts<S>(j == i ? Re(given(i, i)) : 0);
    return symmetrize ? HermitianMean(given(i, j), given(j, i)) : given(i, j);
  };
  Assign(wave, a, n, n, lower_triangle, status);
}

template <class S>
void RunCholesky(Wave wave, const CholeskyProblem& problem, const Vendor* vendor) {
  const int n = problem.n;
  const Stack<S> input = wave.Operand<S>(0, n, n).TransposedIf(!problem.lower);
  const Stack<S> a = wave.Result<S>(0, n, n).TransposedIf(!problem.lower);
  int32_t* const status = wave.Result<int32_t>(1, 1, 1).data;
  ClearStatus(wave, status);
  if (vendor) {
    CopyLower(wave, input, problem.symmetrize, a, n, status);
    NoteFailures(wave, status, vendor->Run(wave, a, Stack<int32_t>{}));
  } else {
    FactorPanels(wave, input, problem.symmetrize, a, n, status);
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
