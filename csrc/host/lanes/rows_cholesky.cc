// Cholesky factors with a matrix's rows in the lanes. It is the upper factor whose rows are long.
#include "algorithms/core/status.h"
#include "algorithms/steps/hermitian.h"
#include "host/factorizations.h"
#include "host/lanes/rows.h"

namespace jaxkernels {
namespace {

template <class S>
class RowCholesky {
  using V = Lanes<S>;
  using Rows = RowMatrix<S>;
  static constexpr int kWidth = Rows::kWidth;
  static constexpr Fixed<Min(kWidth, kTileRows<V>)> kHeight{};

 public:
  explicit RowCholesky(const CholeskyProblem& problem)
      : problem_(problem),
        n_(problem.n),
        vectors_(Rows::VectorsFor(n_)),
        a_(n_, n_),
        column_(vectors_ * kWidth) {}

  // Returns the status.
  S Run(const S* input, S* factor) const {
    const size_t area = ptrdiff_t{n_} * n_;
    a_.Load(input, n_, n_);
    const bool finite = FillUpperTriangle();
    const S status = finite ? Factor({input + area, factor, area * sizeof(S)}) : kStatusNonFinite;
    for (int i = 0; i < n_ && status != 0; ++i) {
      std::fill_n(&a_.scalars()(i, i), n_ - i, NotANumber<S>());
    }
    Store(factor);
    return status;
  }

 private:
  // `vector` is number j of row i.
  static JK_INLINE V OnOrAboveDiagonal(V vector, int i, int j) {
    const int lane = i - j * kWidth;
    return lane <= 0 ? vector : Select(LaneNumbers<V>() >= Splat<V>(lane), vector, V{});
  }

  // Returns whether what counts as input is finite.
  JK_OUTLINE bool FillUpperTriangle() const {
    const bool lower = problem_.lower, symmetrize = problem_.symmetrize;
    V* const mirror = column_.data();
    V even{}, odd{};
    for (int j = 0; j < vectors_; ++j) {
      const Matrix<V> column = a_.vectors().Column(j);
      const int rows = (j + 1) * kWidth;
      if (lower || symmetrize) packing::MoveRun(mirror, a_.template RowsAt<const S>(j), 0, rows);
      const auto fill = [&](int i) JK_LAMBDA {
        const V given = symmetrize ? HermitianMean(column[i], mirror[i])
                        : lower    ? mirror[i]
                                   : column[i];
        return ZeroIfFinite(column[i] = OnOrAboveDiagonal(given, i, j));
      };
      for (int i = 0; i < rows; i += 2) even += fill(i), odd += fill(i + 1);
    }
    return !Any<V>(even + odd != V{});
  }

  JK_OUTLINE S Factor(Lookahead ahead) const {
    const Matrix<V> a = a_.vectors();
    const Matrix<S> entries = a_.scalars();
    for (int i = 0; i < n_; i += kHeight) {
      const int j = i / kWidth, count = vectors_ - j;
      const Matrix<V> rows = a.From(i, j);
      SubtractRows<kHeight.value>(rows, entries.From(0, i).Transposed(), a.From(0, j), count, i,
                                  ahead);
      S top[kHeight.value][kHeight.value], inverse[kHeight.value], status = 0;
      For(0, kHeight, [&](int c) JK_LAMBDA {
        For(0, kHeight, [&](int r) JK_LAMBDA {
          if (r > c) return;
          S rest = i + c < n_ ? entries(i + r, i + c) : r == c;
          For(0, kHeight, [&](int p) JK_LAMBDA { rest -= p < r ? top[p][r] * top[p][c] : 0; });
          if (r == c) NoteBadPivot(status, !(rest > 0), i + c);
          top[r][c] = r == c ? Sqrt(rest) : rest * inverse[r];
        });
        inverse[c] = 1 / top[c][c];
      });
      if (status != 0) return status;
      for (int v = 0; v < count; ++v) {
        V done[kHeight.value];
        For(0, kHeight, [&](int r) JK_LAMBDA {
          V rest = rows(r, v);
          For(0, kHeight, [&](int p) JK_LAMBDA {
            if (p < r) rest = MinusProduct(rest, top[p][r], done[p]);
          });
          rows(r, v) = done[r] = rest * inverse[r];
        });
      }
      For(0, kHeight, [&](int r) JK_LAMBDA {
        const V root = Splat<V>(top[r][r]), lane = Splat<V>(i + r - j * kWidth);
        const V lanes = LaneNumbers<V>();
        rows(r, 0) = Select(lanes > lane, rows(r, 0), Select(lanes == lane, root, V{}));
      });
      ahead.Advance();
    }
    return 0;
  }

  JK_OUTLINE void Store(S* factor) const {
    const Matrix<V> a = a_.vectors();
    for (int j = 0; j < vectors_; ++j) {
      const int rows = (j + 1) * kWidth;
      for (int i = 0; i < rows && problem_.lower; ++i) column_[i] = a(i, j), a(i, j) = V{};
      if (problem_.lower) {
        packing::MoveRun(column_.data(), a_.template RowsAt<S>(j), 0, rows);
      } else {
        for (int i = rows; i < n_; ++i) a(i, j) = V{};
      }
    }
    a_.Store(factor, n_, n_);
  }

  const CholeskyProblem& problem_;
  const int n_, vectors_;
  const Rows a_;
  const Scratch<V> column_;
};

}  // namespace

template <>
void CholeskyInRows<kIsa>(const CholeskyProblem& problem, ThreadPool& pool) {
  const ptrdiff_t area = ptrdiff_t{problem.n} * problem.n;
  const double cost = Nanoseconds(problem.dtype, 3.0 * area, problem.n / 6.0 * area);
  WithRealElement(problem.dtype, [&]<class S>() {
    ParallelFor(pool, problem.batch, cost, [&](int64_t begin, int64_t end) {
      const RowCholesky<S> cholesky(problem);
      for (int64_t i = begin; i < end; ++i) {
        const S status = cholesky.Run(static_cast<const S*>(problem.a) + i * area,
                                      static_cast<S*>(problem.factor) + i * area);
        problem.status[i] = static_cast<int32_t>(status);
      }
    });
  });
}

}  // namespace jaxkernels
