// A block computes a tile of the product, in its threads' registers. It stages slabs of the factors
// in shared memory, and loads the next ones while it multiplies.
#include "algorithms/core/summation.h"
#include "cuda/blocked/product.h"

namespace jaxkernels::blocked {

template <class S>
struct Product {
  Update update;
  Stack<S> c;
  Factor<S> a, b_transposed;
  int m, n, k;
};

namespace {

constexpr int kThreads = 128, kColumnsAThread = 4;
constexpr int kLongestPlainProduct = 1024;
// Terms in a slab.
template <class S>
constexpr int kDepth = 64 / sizeof(S);

// A thread has every (kLength / kEach)th row of a slab, so that it and its neighbours write
// adjacent results. Those rows are stored side by side, 16 bytes at a time.
template <class S, int kLength, int kEach>
struct Slab {
  static constexpr int kOwners = kLength / kEach, kPacked = 16 / sizeof(S);
  struct alignas(16) Pack {
    S entries[kPacked];
  };
  Pack packs[kDepth<S>][kLength / kPacked + 1];

  __device__ S& At(int row, int term) {
    const int number = row / kOwners;
    return packs[term][number / kPacked * kOwners + row % kOwners].entries[number % kPacked];
  }

  __device__ __forceinline__ void Read(int owner, int term, S (&values)[kEach]) const {
    For(0, Fixed<kEach / kPacked>{}, [&](int p) {
      const Pack pack = packs[term][p * kOwners + owner];
      For(0, Fixed<kPacked>{}, [&](int e) { values[p * kPacked + e] = pack.entries[e]; });
    });
  }
};

// This thread's share of a slab on its way to shared memory. Terms run along the factor's rows.
template <class S, int kLength>
class Loader {
 public:
  __device__ Loader(const Factor<S>& factor, int member, int first_row, int rows)
      : factor_(factor), matrix_(factor.stack.Of(member)), first_row_(first_row), rows_(rows) {}

  __device__ __forceinline__ void Load(int first_term, int terms) {
    const S* const corner = &matrix_(first_row_, first_term);
    ForEachOfMine([&](S& value, int row, int term) {
      const bool inside = row < rows_ - first_row_ && term < terms - first_term;
      value = inside ? corner[row * matrix_.row_stride + term * matrix_.column_stride] : S{};
    });
  }

  template <int kEach>
  __device__ __forceinline__ void Store(Slab<S, kLength, kEach>& slab, int first_term, int terms) {
    const int lead = first_row_ - first_term;  // Of the row over the term, in the corner.
    const bool lower = factor_.form == Form::kUnitLower;
    if (factor_.form != Form::kDense && (lower ? lead < kDepth<S> : lead > -kLength)) {
      ForEachOfMine([&](S& value, int row, int term) {
        const int below = lead + row - term;
        if (lower ? below > 0 : below < 0) return;
        value = FromParts<S>(below == 0 && term < terms - first_term);
      });
    }
    ForEachOfMine(
        [&](S& value, int row, int term) { slab.At(row, term) = factor_.stack.Value(value); });
  }

 private:
  static constexpr int kCount = kLength * kDepth<S> / kThreads;

  template <class Body>
  __device__ __forceinline__ void ForEachOfMine(Body&& body) {
    const int t = threadIdx.x;
    if (factor_.stack.RowsAreContiguous()) {
      For(0, Fixed<kCount>{}, [&](int r) {
        body(values_[r], t / kDepth<S> + r * (kThreads / kDepth<S>), t % kDepth<S>);
      });
    } else {
      For(0, Fixed<kCount>{},
          [&](int r) { body(values_[r], t % kLength, t / kLength + r * (kThreads / kLength)); });
    }
  }

  const Factor<S>& factor_;
  const Matrix<S> matrix_;
  const int first_row_, rows_;
  S values_[kCount];
};

// With kInRuns it sums as SumInRuns does, which takes twice the registers for each result.
template <class S, int kRows, int kColumns, bool kInRuns = false>
__global__ void __launch_bounds__(kThreads, sizeof(S) <= 8 ? 3 : 2)
    MultiplyTile(const __grid_constant__ Product<S> product) {
  constexpr int kRowsAThread = kRows * kColumns / kThreads / kColumnsAThread;
  __shared__ Slab<S, kRows, kRowsAThread> left;
  __shared__ Slab<S, kColumns, kColumnsAThread> right;
  constexpr int kDown = kRows / kRowsAThread, kAcross = kColumns / kColumnsAThread;
  constexpr Fixed<kRowsAThread> rows;
  constexpr Fixed<kColumnsAThread> columns;
  const int m = product.m, n = product.n, k = product.k;
  const int across = (n + kColumns - 1) / kColumns, tiles = (m + kRows - 1) / kRows * across;
  const int member = blockIdx.x / tiles, tile = blockIdx.x % tiles;
  const int top = tile / across * kRows, side = tile % across * kColumns;
  const int y = threadIdx.x / kAcross, x = threadIdx.x % kAcross;
  Loader<S, kRows> a(product.a, member, top, m);
  Loader<S, kColumns> b(product.b_transposed, member, side, n);

  a.Load(0, k);
  b.Load(0, k);
  S sums[kRowsAThread][kColumnsAThread] = {}, totals[kRowsAThread][kColumnsAThread] = {};
  JK_ROLLED
  for (int first = 0; first < k; first += kDepth<S>) {
    __syncthreads();
    a.Store(left, first, k);
    b.Store(right, first, k);
    __syncthreads();
    if (const int next = first + kDepth<S>; next < k) {
      a.Load(next, k);
      b.Load(next, k);
    }
    For(0, Fixed<kDepth<S>>{}, [&](int term) {
      S u[kRowsAThread], v[kColumnsAThread];
      left.Read(y, term, u);
      right.Read(x, term, v);
      For(0, rows, [&](int i) {
        For(0, columns, [&](int j) { sums[i][j] = PlusProduct(sums[i][j], u[i], v[j]); });
      });
    });
    if (!kInRuns || (first + kDepth<S>) % kSummedRun != 0) continue;
    For(0, rows, [&](int i) {
      For(0, columns, [&](int j) {
        const S total = totals[i][j] + sums[i][j];
        sums[i][j] = sums[i][j] - (total - totals[i][j]);
        totals[i][j] = total;
      });
    });
  }
  if (kInRuns) {
    For(0, rows,
        [&](int i) { For(0, columns, [&](int j) { sums[i][j] = totals[i][j] + sums[i][j]; }); });
  }
  const Matrix<S> c = product.c.Of(member).From(top + y, side + x);
  // All loads come before any store, which could alias them.
  const auto for_each_inside = [&](auto&& body) {
    For(0, rows, [&](int i) {
      For(0, columns, [&](int j) {
        if (top + y + i * kDown < m && side + x + j * kAcross < n) {
          body(c(i * kDown, j * kAcross), sums[i][j]);
        }
      });
    });
  };
  if (product.update == Update::kSubtract) {
    for_each_inside([&](S entry, S& sum) { sum = entry - sum; });
  }
  for_each_inside([](S& entry, S sum) { entry = sum; });
}

}  // namespace

template <class S>
void Multiply(const Wave& wave, Update update, const Stack<S>& c, const Factor<S>& a,
              const Factor<S>& b, int m, int n, int k) {
  if (k == 0) return;
  const Product<S> product = c.RowsAreContiguous()
                                 ? Product<S>{update, c, a, b.Transposed(), m, n, k}
                                 : Product<S>{update, c.Transposed(), b.Transposed(), a, n, m, k};
  const auto tiles = [&](int rows, int columns) {
    return CeilDiv(product.m, rows) * CeilDiv(product.n, columns);
  };
  // A reflector's products with columns often have terms of one sign.
  if (a.form == Form::kUnitUpper || k > kLongestPlainProduct) {
    return wave.Launch(MultiplyTile<S, 32, 64, true>, {tiles(32, 64), kThreads}, product);
  }
  const int64_t fewest = std::min({tiles(64, 64), tiles(128, 32), tiles(32, 128)});
  const auto kernel = tiles(64, 64) == fewest    ? MultiplyTile<S, 64, 64>
                      : tiles(128, 32) == fewest ? MultiplyTile<S, 128, 32>
                                                 : MultiplyTile<S, 32, 128>;
  wave.Launch(kernel, {fewest, kThreads}, product);
}

#define INSTANTIATE(S)                                                                             \
  template void Multiply(const Wave&, Update, const Stack<S>&, const Factor<S>&, const Factor<S>&, \
                         int, int, int);
JK_FOR_EACH_ELEMENT(INSTANTIATE)

}  // namespace jaxkernels::blocked
