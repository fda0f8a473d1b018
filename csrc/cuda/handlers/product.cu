// Products of small matrices. Their speed is that of memory, so a block copies many whole members
// in and out in coalesced runs, and multiplies them in between.
#include "registry/specs/product.h"

#include "cuda/tuned/staging.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

using namespace tuned;  // For its staging.

constexpr int kThreads = tuning::kProductThreads, kSide = tuning::kProductTileSide;

template <class S>
__device__ __forceinline__ S ConjugateIf(S x, bool conjugate) {
  return conjugate ? Conj(x) : x;
}

// A stack of matrices in shared memory.
struct Stack {
  RowLayout rows;
  SmallDivisor entries;  // Of a matrix, without padding.
  int size;              // And with it.

  Stack(int row_count, int columns)
      : rows(columns), entries(row_count * columns), size(row_count * rows.stride) {}
};

struct Staging {
  Stack a, b, x;
  int members;  // That a block takes.
  SmallDivisor tiles_down, tiles_across;
};

// Starts the copy of an operand's matrices, and returns the distance from one to the next.
template <class S>
__device__ __forceinline__ int StartCopy(S* shared, const Buffer& buffer, const Stack& stack,
                                         int64_t first, int count) {
  const int entries = stack.entries.value;
  const bool consecutive = buffer.repeats == 1 && buffer.step == 1 && first + count <= buffer.count;
  if (consecutive || buffer.count == 1) {
    const S* const from = buffer.As<const S>() + (consecutive ? first * entries : 0);
    const int total = consecutive ? count * entries : entries;
#pragma unroll 4
    for (int i = threadIdx.x; i < total; i += kThreads) {
      Fetch<true>(shared[stack.rows.Place(i)], from[i]);
    }
    return consecutive ? stack.size : 0;
  }
  JK_ROLLED
  for (int i = threadIdx.x; i < count * entries; i += kThreads) {
    const int member = stack.entries.Divide(i);
    const S* const from = buffer.As<const S>() + buffer.Entry(first + member) * entries;
    Fetch<true>(shared[stack.rows.Place(i)], from[i - member * entries]);
  }
  return stack.size;
}

// A thread computes kSide by kSide entries. They are spread out, so that neighbouring threads read
// neighbouring banks, and those that would fall outside the result repeat its last row or column.
template <class S>
__device__ __forceinline__ void MultiplyTile(const ProductProblem& problem, const Staging& staging,
                                             Matrix<S> a, Matrix<S> b, Matrix<S> x, int row,
                                             int column) {
  constexpr Fixed<kSide> side;
  const int down = staging.tiles_down.value, across = staging.tiles_across.value;
  int rows[kSide], columns[kSide];
  For(0, side, [&](int i) {
    rows[i] = Min(row + i * down, problem.m - 1) * a.row_stride;
    columns[i] = Min(column + i * across, problem.n - 1) * b.column_stride;
  });
  S sums[kSide][kSide] = {};
#pragma unroll 2
  for (int l = 0; l < problem.k; ++l, a.data += a.column_stride, b.data += b.row_stride) {
    S left[kSide], right[kSide];
    For(0, side, [&](int i) {
      left[i] = ConjugateIf(a.data[rows[i]], problem.a.conjugate);
      right[i] = ConjugateIf(b.data[columns[i]], problem.b.conjugate);
    });
    For(0, side, [&](int i) {
      For(0, side, [&](int j) { sums[i][j] = PlusProduct(sums[i][j], left[i], right[j]); });
    });
  }
  For(0, side, [&](int i) {
    For(0, side, [&](int j) {
      if (row + i * down < problem.m && column + j * across < problem.n) {
        x(row + i * down, column + j * across) = sums[i][j];
      }
    });
  });
}

template <class S>
__global__ void __launch_bounds__(kThreads)
    MultiplyStaged(const ProductProblem problem, const Staging staging) {
  const int64_t first = int64_t{blockIdx.x} * staging.members;
  const int count = static_cast<int>(Min<int64_t>(problem.batch - first, staging.members));
  S* const a = DynamicShared<S>();
  S* const b = a + staging.members * staging.a.size;
  S* const x = b + staging.members * staging.b.size;
  const int a_step = StartCopy(a, problem.a.buffer, staging.a, first, count);
  const int b_step = StartCopy(b, problem.b.buffer, staging.b, first, count);
  FinishFetching();
  __syncthreads();

  const SmallDivisor down = staging.tiles_down, across = staging.tiles_across;
  for (int tile = threadIdx.x; tile < count * down.value * across.value; tile += kThreads) {
    const int band = across.Divide(tile), member = down.Divide(band);
    const Matrix<S> left{a + member * a_step, staging.a.rows.stride};
    const Matrix<S> right{b + member * b_step, staging.b.rows.stride};
    MultiplyTile<S>(problem, staging, left.TransposedIf(problem.a.transpose),
                    right.TransposedIf(problem.b.transpose),
                    {x + member * staging.x.size, staging.x.rows.stride},
                    band - member * down.value, tile - band * across.value);
  }
  StageOut(static_cast<S*>(problem.x) + first * staging.x.entries.value, x, count * problem.m,
           staging.x.rows, {static_cast<int>(threadIdx.x), kThreads});
}

// A thread for each entry, straight from global memory. It takes any size.
template <class S>
__global__ void MultiplyEntries(const ProductProblem problem) {
  const int64_t m = problem.m, n = problem.n, k = problem.k;
  const int64_t entry = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (entry >= problem.batch * m * n) return;
  const int64_t row = entry / n, member = row / m, i = row - member * m, j = entry - row * n;
  const Factor left = problem.a, right = problem.b;
  const S* a =
      left.buffer.As<S>() + left.buffer.Entry(member) * m * k + i * (left.transpose ? 1 : k);
  const S* b =
      right.buffer.As<S>() + right.buffer.Entry(member) * k * n + j * (right.transpose ? k : 1);
  S sum{};
#pragma unroll 4
  for (int l = 0; l < k; ++l, a += left.transpose ? m : 1, b += right.transpose ? 1 : n) {
    sum = PlusProduct(sum, ConjugateIf(*a, left.conjugate), ConjugateIf(*b, right.conjugate));
  }
  static_cast<S*>(problem.x)[entry] = sum;
}

template <class S>
void Multiply(const Call& call, const ProductProblem& problem) {
  const int m = problem.m, n = problem.n, k = problem.k;
  const double most_entries = (m + 1.0) * (k + 1.0) + (k + 1.0) * (n + 1.0) + m * (n + 1.0);
  const size_t most_bytes =
      std::min<size_t>(tuning::kMostStagedProductBytes, DeviceFor(call).dynamic_shared_bytes);
  if (k == 0 || most_entries * sizeof(S) > most_bytes) {
    const Grid grid{CeilDiv(problem.batch * m * n, kThreads), kThreads};
    return Launch(MultiplyEntries<S>, call, grid, problem);
  }
  const Stack a(call.Size('p'), call.Size('q')), b(call.Size('r'), call.Size('s')), x(m, n);
  const int entries = a.size + b.size + x.size;
  const int room =
      std::min<int>(tuning::kProductEntriesABlock, tuning::kProductBytesABlock / sizeof(S));
  int members = std::max(room / entries, 1);
  if (members > 8) members -= members % 8;  // Runs then start on a sector's boundary.
  const int down = CeilDiv(m, kSide), across = CeilDiv(n, kSide);
  const Grid grid{CeilDiv(problem.batch, members), kThreads, sizeof(S) * members * entries};
  Launch(MultiplyStaged<S>, call, grid, problem, Staging{a, b, x, members, down, across});
}

void RunProduct(const Call& call) {
  const ProductProblem problem = DecodeProduct(call);
  if (problem.m == 0 || problem.n == 0) return;
  WithElement(call.dtype, [&]<class S>() { Multiply<S>(call, problem); });
}

const Registration registration{kMatmul, RunProduct};

}  // namespace
}  // namespace jaxkernels
