#include "cuda/blocked/product_tile.h"
#include "cuda/cublaslt/update.h"
#include "registry/dispatch.h"

namespace jaxkernels::blocked {

template <class S>
struct Product {
  Update update;
  Stack<S> c;
  Factor<S> a, b_transposed;
  int m, n, k;
};

namespace {

constexpr int kLongestPlainProduct = 1024;

template <class S, int kRows, int kColumns, bool kInRuns = false>
__global__ void __launch_bounds__(kTileThreads, sizeof(S) <= 8 ? 3 : 2)
    MultiplyTile(const __grid_constant__ Product<S> product) {
  using Tile = ProductTile<S, kRows, kColumns>;
  __shared__ typename Tile::Slabs slabs;
  const int m = product.m, n = product.n;
  const int across = (n + kColumns - 1) / kColumns, tiles = (m + kRows - 1) / kRows * across;
  const int member = blockIdx.x / tiles, number = blockIdx.x % tiles;
  const int top = number / across * kRows, side = number % across * kColumns;
  Tile tile;
  tile.template Multiply<kInRuns>(slabs, {product.a, member, top, m},
                                  {product.b_transposed, member, side, n}, product.k);
  const Matrix<S> c = product.c.Of(member).From(top, side);
  // All loads come before any store, which could alias them.
  if (product.update == Update::kSubtract) {
    tile.ForEach([&](int i, int j, S& sum) {
      if (i < m - top && j < n - side) sum = c(i, j) - sum;
    });
  }
  tile.ForEach([&](int i, int j, S sum) {
    if (i < m - top && j < n - side) c(i, j) = sum;
  });
}

template <class S>
bool TryCublasLt([[maybe_unused]] const Wave& wave, [[maybe_unused]] const Product<S>& product) {
#ifdef JK_CUBLASLT
  const auto is_plain = [&](const Factor<S>& x) {
    const Buffer& entries = x.stack.entries;
    return x.form == Form::kDense && entries.repeats == 1 && entries.step == 1 &&
           x.stack.first + wave.count() <= entries.count;
  };
  const auto strided = [](const Stack<S>& x) {
    return cublaslt::Strided{x.data + x.first * x.pitch, x.row_stride, x.column_stride, x.pitch,
                             x.conjugate};
  };
  const auto& [update, c, a, b_transposed, m, n, k] = product;
  // It forms the transpose, whose columns are contiguous.
  // Its method depends on the count, and a member's result must not depend on its wave.
  return wave.all_alike() && tuning::SuitsCublasLt(wave.count(), m, n, k) && is_plain(a) &&
         is_plain(b_transposed) &&
         cublaslt::TryUpdate(
             wave.call(), kDTypeOf<S>,
             {wave.count(), n, m, k, strided(b_transposed.stack), strided(a.stack.Transposed()),
              strided(c.Transposed()), update == Update::kSubtract});
#else
  return false;
#endif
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
    return wave.Launch(MultiplyTile<S, 32, 64, true>, {tiles(32, 64), kTileThreads}, product);
  }
  if (TryCublasLt(wave, product)) return;
  const int64_t fewest = std::min({tiles(64, 64), tiles(128, 32), tiles(32, 128)});
  const auto kernel = tiles(64, 64) == fewest    ? MultiplyTile<S, 64, 64>
                      : tiles(128, 32) == fewest ? MultiplyTile<S, 128, 32>
                                                 : MultiplyTile<S, 32, 128>;
  wave.Launch(kernel, {fewest, kTileThreads}, product);
}

#define INSTANTIATE(S)                                                                             \
  template void Multiply(const Wave&, Update, const Stack<S>&, const Factor<S>&, const Factor<S>&, \
                         int, int, int);
JK_FOR_EACH_ELEMENT(INSTANTIATE)

}  // namespace jaxkernels::blocked
