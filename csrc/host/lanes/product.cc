// Covers each product with register tiles. An entry's terms are added in an order that depends only
// on the shape, so tiles may overlap and a member's place in the batch does not matter.
#include "host/lanes/pack.h"
#include "host/lanes/product_tiles.h"
#include "host/parallel.h"
#include "host/products.h"
#include "host/scratch.h"
#include "host/tuning.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

// With two strips a row, twelve of the sixteen vector registers hold sums.
template <class S>
constexpr int kTileRows = kIsComplex<S> ? 3 : 6;

// Calls tiles(Fixed<height>{}, run) for the full tiles in `rows` rows, then for the rest.
template <int kHeight, class S, class Tiles>
JK_INLINE void CoverRows(TileRun<S> run, int rows, Tiles tiles) {
  if ((run.tiles = rows / kHeight)) tiles(Fixed<kHeight>{}, run);
  if (rows % kHeight == 0) return;
  run.a += run.tiles * kHeight * run.a_row;
  run.x += run.tiles * kHeight * run.x_row;
  run.tiles = 1;
  WithFixed<1, kHeight - 1>(rows % kHeight, [&](auto height) JK_LAMBDA { tiles(height, run); });
}

// Uses the widest strip that fits in a row. The last one overlaps its neighbour.
template <class S, int kCount = kWidestStrip<S>>
void CoverWithStrips(const TileRun<S>& block, int rows, int columns) {
  if constexpr (kCount > 1) {
    if (columns < kCount) return CoverWithStrips<S, kCount / 2>(block, rows, columns);
  }
  for (int done = 0; done < columns; done += 2 * kCount) {
    const int first = Min(done, columns - kCount);
    TileRun<S> run = block;
    run.b += first;
    run.x += first;
    run.second_column = Min(kCount, columns - kCount - first);
    CoverRows<kTileRows<S>>(run, rows, [](auto height, const TileRun<S>& tiles) JK_LAMBDA {
      tiles.second_column ? CombineRows<S, height.value, 2, kCount>(tiles)
                          : CombineRows<S, height.value, 1, kCount>(tiles);
    });
  }
}

template <class S>
void CoverWithInnerProducts(TileRun<S> run, int rows, int columns) {
  for (int j = 0; j < columns; ++j, run.b += run.k, ++run.x) {
    CoverRows<4>(run, rows, [](auto height, const TileRun<S>& tiles) JK_LAMBDA {
      InnerProducts<S, height.value>(tiles);
    });
  }
}

template <class S>
void CoverSquares(const TileRun<S>& run, bool transpose_a, bool transpose_b) {
  if constexpr (!kIsComplex<S>) {
    WithFixed<2, kLargestSquare>(run.k, [&](auto order) {
      WithFixed<0, 3>(2 * transpose_a + transpose_b, [&](auto flags) {
        MultiplySquares<S, order.value, flags.value / 2 != 0, flags.value % 2 != 0>(run);
      });
    });
  }
}

// Writes the transposes of `count` matrices one after the other, in squares 16 bytes wide.
template <class S, int kSide = JK_VECTOR_BYTES ? 16 / sizeof(S) : 1>
void Transpose(S* to, const S* from, ptrdiff_t distance, int count, int rows, int columns) {
  if constexpr (kSide > 1) {
    if (Min(rows, columns) < kSide)
      return Transpose<S, 1>(to, from, distance, count, rows, columns);
  }
  using V = Strip<S, kSide>;
  constexpr Fixed<kSide> side;
  constexpr int kParts = packing::kParts<S>;
  for (int row = 0; row < rows; row += kSide) {
    for (int column = 0; column < columns; column += kSide) {
      const int i = Min(row, rows - kSide), j = Min(column, columns - kSide);
      const S* source = from + i * columns + j;
      S* target = to + j * rows + i;
      for (int member = 0; member < count; ++member, source += distance, target += rows * columns) {
        V square[kSide];
        For(0, side, [&](int r) JK_LAMBDA { square[r] = LoadStrip<V>(source + r * columns); });
        if constexpr (kSide > 1) {
          For(0, Fixed<kSide / 2>{}, [&](int) JK_LAMBDA {
            V mixed[kSide];
            For(0, side, [&](int r) JK_LAMBDA {
              mixed[r] = VectorWith<V>([&](int at) JK_LAMBDA {
                const int element = at / kParts, half = kSide / 2;
                return square[r / 2 + element % 2 * half]
                             [(r % 2 * half + element / 2) * kParts + at % kParts];
              });
            });
            For(0, side, [&](int r) JK_LAMBDA { square[r] = mixed[r]; });
          });
        }
        For(0, side, [&](int r) JK_LAMBDA {
          memcpy(static_cast<void*>(target + r * rows), &square[r], sizeof(V));
        });
      }
    }
  }
}

// From one member on, the entries of an operand lie `step` apart for `length` members.
struct Stretch {
  int64_t step, length;

  Stretch(const Buffer& buffer, int64_t member, int64_t batch) {
    const bool advances = buffer.repeats == 1 && buffer.count > 1;
    const int64_t period = buffer.count == 1 ? batch : advances ? buffer.count : buffer.repeats;
    step = advances ? buffer.step : 0;
    length = period - (member < period ? member : member % period);
  }
};

struct Block {
  int row, column, rows, columns;
};

// Computes one block of the members [begin, end).
template <class S>
void MultiplyBlock(const ProductProblem& problem, const Block& block, int64_t begin, int64_t end) {
  const ptrdiff_t m = problem.m, n = problem.n, k = problem.k;
  const Factor &a = problem.a, &b = problem.b;
  // Inner products spare b's transposition, and fill the vectors that short rows leave empty.
  const bool inner =
      !a.transpose && (b.transpose || n == 1) && Min(m, n) < 4 && k >= Max(2 * kWidestStrip<S>, 8);
  const bool squares = !kIsComplex<S> && m == k && n == k && k >= 2 && k <= kLargestSquare;
  const bool turns = b.transpose && !inner && !squares;
  const int turned_size = problem.k * block.columns;
  const int elements = block.rows * (problem.k + block.columns) + turned_size;
  const int most = end - begin == 1 ? 1 : Max<int>(kProductRunBytes / sizeof(S) / elements, 1);
  const Scratch<S> turned(turns ? most * turned_size : 0);

  TileRun<S> run{};
  run.a_row = a.transpose ? 1 : k;
  run.a_inner = a.transpose ? m : 1;
  run.b_inner = turns ? block.columns : n;
  run.x_member = m * n;
  run.x_row = n;
  run.k = problem.k;
  run.a_sign = a.conjugate ? -1 : 1;
  run.b_sign = b.conjugate ? -1 : 1;
  for (int64_t member = begin; member < end; member += run.members) {
    const Stretch in_a(a.buffer, member, problem.batch), in_b(b.buffer, member, problem.batch);
    run.members = Min(Min<int64_t>(most, end - member), Min(in_a.length, in_b.length));
    run.a = a.buffer.As<S>() + a.buffer.Entry(member) * m * k + block.row * run.a_row;
    run.b =
        b.buffer.As<S>() + b.buffer.Entry(member) * k * n + block.column * (b.transpose ? k : 1);
    run.x = static_cast<S*>(problem.x) + (member * m + block.row) * n + block.column;
    run.a_member = in_a.step * m * k;
    run.b_member = in_b.step * k * n;
    if (turns) {
      Transpose(turned.data(), run.b, run.b_member, in_b.step ? run.members : 1, block.columns, k);
      run.b = turned.data();
      run.b_member = in_b.step ? turned_size : 0;
    }
    if (squares) {
      CoverSquares(run, a.transpose, b.transpose);
    } else if (inner) {
      CoverWithInnerProducts(run, block.rows, block.columns);
    } else {
      CoverWithStrips(run, block.rows, block.columns);
    }
  }
}

template <class S>
void Multiply(const ProductProblem& problem, ThreadPool& pool) {
  constexpr int kSide = kProductBlockSide;
  const int m = problem.m, n = problem.n;
  const int64_t across = (n - 1) / kSide + 1, blocks = ((m - 1) / kSide + 1) * across;
  const double rows = Min(m, kSide), columns = Min(n, kSide), k = problem.k;
  const double cost = Nanoseconds(problem.dtype, (rows * k + k * columns + rows * columns) / 2,
                                  rows * Max(columns, 4.0) * k);
  ParallelFor(pool, problem.batch * blocks, cost, [&](int64_t begin, int64_t end) {
    if (blocks == 1) return MultiplyBlock<S>(problem, {0, 0, m, n}, begin, end);
    for (int64_t item = begin; item < end; ++item) {
      const int row = item % blocks / across * kSide, column = item % across * kSide;
      const Block block{row, column, Min(m - row, kSide), Min(n - column, kSide)};
      MultiplyBlock<S>(problem, block, item / blocks, item / blocks + 1);
    }
  });
}

}  // namespace

template <>
void MultiplyInTiles<kIsa>(const ProductProblem& problem, ThreadPool& pool) {
  WithElement(problem.dtype, [&]<class S>() { Multiply<S>(problem, pool); });
}

}  // namespace jaxkernels
