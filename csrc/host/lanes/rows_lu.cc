// The LU family for square matrices, with a matrix's rows in the lanes.
#include "algorithms/steps/determinant.h"
#include "algorithms/steps/lu.h"
#include "host/factorizations.h"
#include "host/lanes/rows_lu_panel.h"

namespace jaxkernels {
namespace {

template <class S>
class RowLu {
  using V = Lanes<S>;
  using Rows = RowMatrix<S>;
  static constexpr int kWidth = Rows::kWidth;

 public:
  explicit RowLu(int n)
      : n_(n), vectors_(Rows::VectorsFor(n)), lu_(n, n), pivots_(n), panel_(vectors_) {}

  const Rows& factors() const { return lu_; }
  const S* pivots() const { return pivots_.data(); }

  // Returns the status.
  S Factor(const S* input, Lookahead ahead) const {
    const bool finite = !Any<V>(lu_.Load(input, n_, n_) != V{});
    if (finite && FactorInBlocks(ahead)) return 0;
    const S status = FactorCarefully(input);
    return finite ? status : kStatusNonFinite;
  }

  // Returns whether the right-hand sides were finite. `panel` has kRowPanelVectors vectors a row.
  bool Solve(const Rows& panel, const S* b, S* x, int k) const {
    V probe{};
    for (int first = 0; first < k; first += kRowPanelVectors * kWidth) {
      const int columns = Min(k - first, kRowPanelVectors * kWidth);
      probe += panel.Load(b + first, k, columns);
      SubstitutePivoted(LuSweeps(false, false), lu_.scalars(), pivots(), panel.vectors(), n_,
                        Rows::VectorsFor(columns));
      panel.Store(x + first, k, columns);
    }
    return !Any<V>(probe != V{});
  }

  // The same for one right-hand side, which lies along the lanes. `work` has one row.
  bool SolveOne(const Rows& work, const S* b, S* x) const {
    const bool finite = !Any<V>(work.Load(b, n_, n_) != V{});
    S* const entries = work.scalars().data;
    for (int i = 0; i < n_; ++i) Exchange(entries[i], entries[static_cast<int>(pivots_[i])]);
    for (int i = 0; i < vectors_; ++i) SolveSquare</*kUpper=*/false>(work.vectors().data, i);
    for (int i = vectors_ - 1; i >= 0; --i) SolveSquare</*kUpper=*/true>(work.vectors().data, i);
    work.Store(x, n_, n_);
    return finite;
  }

  // Solves for the columns of the identity, whose leading zeros it skips, and then permutes them.
  void Invert(const Rows& work, int32_t* columns, S* inverse) const {
    const int n = n_;
    const Matrix<S> lu = lu_.scalars();
    for (int j = 0; j < vectors_; j += kRowPanelVectors) {
      const int count = Min(vectors_ - j, kRowPanelVectors), first = j * kWidth;
      const Matrix<V> x = work.vectors().From(0, j);
      for (int c = 0; c < count; ++c) {
        const V own = LaneNumbers<V>() + Splat<V>(first + c * kWidth);
        V row{};
        for (int i = 0; i < n; ++i, row += 1) x(i, c) = Select(own == row, Splat<V>(1), V{});
      }
      SolveLower(lu.From(first, first), x.From(first, 0), n - first, count, false, true);
      SolveLower(lu.Reversed(n), x.RowsReversed(n), n, count, false, false);
    }
    for (int j = 0; j < n; ++j) columns[j] = j;
    for (int j = n - 1; j >= 0; --j) Exchange(columns[j], columns[static_cast<int>(pivots_[j])]);
    // With a row in each lane, a column is one vector.
    const Scratch<V> given(n), permuted(n);
    const Matrix<S> x = work.scalars();
    for (const Group<V> rows : Groups<V>{0, n}) {
      packing::MoveRun(given.data(), rows.template In<const S>(x.data, x.row_stride), 0, n);
      for (int j = 0; j < n; ++j) permuted[j] = given[columns[j]];
      packing::MoveRun(permuted.data(), rows.In(inverse, n), 0, n);
    }
  }

  Determinant<S> Product() const {
    constexpr Fixed<4> chains;
    Determinant<S> parts[chains.value];
    for (int first = 0; first < n_; first += chains) {
      For(0, chains, [&](int part) JK_LAMBDA {
        if (const int i = first + part; i < n_) {
          parts[part].Include(lu_.scalars()(i, i), pivots_[i] != i);
        }
      });
    }
    For(1, chains, [&](int part) JK_LAMBDA { parts[0].Include(parts[part]); });
    return parts[0];
  }

 private:
  // Solves for vector i of x, given those that come before it in the sweep.
  template <bool kUpper>
  JK_OUTLINE void SolveSquare(V* x, int i) const {
    constexpr Fixed<kWidth> width;
    const Matrix<V> a = lu_.vectors().From(i * kWidth, 0);
    V sums[kWidth] = {}, columns[kWidth], rest = x[i];
    for (int j = kUpper ? i + 1 : 0; j < (kUpper ? vectors_ : i); ++j) {
      For(0, width, [&](int r) JK_LAMBDA { sums[r] += a(r, j) * x[j]; });
    }
    rest -= SumOfEach(sums);
    lu_.ReadColumns(columns, i, i);
    const int count = n_ - i * kWidth;
    const V lanes = LaneNumbers<V>();
    For(0, width, [&](int step) JK_LAMBDA {
      const int c = kUpper ? kWidth - 1 - step : step;
      if (c >= count) return;
      V solved = Splat<V>(rest[c]);
      if (kUpper) rest = Select(lanes == Splat<V>(c), solved /= columns[c][c], rest);
      const Mask<V> unsolved = kUpper ? lanes < Splat<V>(c) : lanes > Splat<V>(c);
      rest = Select(unsolved, MinusProduct(rest, solved, columns[c]), rest);
    });
    x[i] = Select(lanes < Splat<V>(count), rest, V{});
  }

  JK_OUTLINE void ExchangeRows(int begin, int end) const {
    const Matrix<V> a = lu_.vectors();
    for (int k = begin, count = vectors_; k < end; ++k) {
      const int other = static_cast<int>(pivots_[k]);
      for (int j = 0; j < count && other != k; ++j) Exchange(a(k, j), a(other, j));
    }
  }

  // Crout's order, with panels a vector wide. Returns whether the result can be trusted.
  bool FactorInBlocks(Lookahead& ahead) const {
    constexpr Fixed<Min(kWidth, kTileRows<V>)> height;
    const Matrix<V> a = lu_.vectors();
    const Matrix<S> entries = lu_.scalars();
    for (int j = 0, first = 0; j < vectors_; ++j, first += kWidth) {
      if (j > 0) UpdatePanel(j, ahead);
      if (!panel_.Factor(lu_, n_, j, pivots_.data(), ahead)) return false;
      ExchangeRows(first, Min(first + kWidth, n_));
      const int rest = vectors_ - j - 1;
      for (int i = first; rest > 0 && i < first + kWidth; i += height) {
        const Matrix<V> rows = a.From(i, j + 1);
        SubtractRows<height.value>(rows, entries.From(i, 0), a.From(0, j + 1), rest, i, ahead);
        SolveSmallLower(entries.From(i, i), rows, height, rest, /*unit=*/true);
      }
    }
    return IsTrusted();
  }

  JK_OUTLINE void UpdatePanel(int j, Lookahead& ahead) const {
    const Matrix<V> panel = lu_.vectors().From(0, j);
    const Matrix<S> entries = lu_.scalars();
    const int first = j * kWidth;
    int i = first;
    for (; i + 4 < n_; i += 8, ahead.Advance()) {
      SubtractTile<8, 1, false>(panel.From(i, 0), entries.From(i, 0), panel, first);
    }
    if (i < n_) SubtractTile<4, 1, false>(panel.From(i, 0), entries.From(i, 0), panel, first);
  }

  // Whether U is far from overflow, and every pivot more than a rounding error.
  bool IsTrusted() const {
    const Matrix<V> a = lu_.vectors();
    const Matrix<S> entries = lu_.scalars();
    S least = Limits<S>::kMax;
    V largest{};
    for (int i = 0; i < n_; ++i) {
      V in_row{};
      for (int j = i / kWidth; j < vectors_; ++j) in_row = Max(Abs(a(i, j)), in_row);
      largest = Max(in_row, largest);
      least = Min(Abs(entries(i, i)), least);
    }
    const S most = AcrossLanes(largest, [](V x, V y) JK_LAMBDA { return Max(x, y); })[0];
    if (most > 1 / Limits<S>::kMin) return false;
    // No multiplier exceeds 1, so the first test is enough, and much the cheaper.
    return least >= most * (kDoubtfulPivot * Limits<S>::kEpsilon) || !HasDoubtfulPivot(entries, n_);
  }

  // The arithmetic of CarefulLu, with each step's products taken off the whole rest at once.
  JK_OUTLINE S FactorCarefully(const S* input) const {
    const int n = n_;
    const Matrix<V> a = lu_.vectors();
    const Matrix<S> entries = lu_.scalars();
    const Scratch<const S*> given(n);
    for (int i = 0; i < n; ++i) given[i] = input + ptrdiff_t{i} * n;
    const auto settle = [&](int i, int j, int k) JK_LAMBDA {
      if (k > 1) entries(i, j) = Significant(entries(i, j), given[i][j]);
    };
    lu_.Load(input, n, n);
    S status = 0;
    for (int k = 0; k < n; ++k) {
      for (int i = k; i < n; ++i) settle(i, k, k);
      const S pivot = RaisePivot(SerialTeam{}, entries, n, n, k, pivots_.data(), status);
      Exchange(given[k], given[static_cast<int>(pivots_[k])]);
      for (int j = k + 1; j < n; ++j) settle(k, j, k);
      const int first = k / kWidth;
      const Mask<V> right = LaneNumbers<V>() > Splat<V>(k % kWidth);
      for (int i = k + 1; i < n; ++i) {
        const S multiplier = Multiplier(entries(i, k), pivot);
        const auto rest = [&](int j) JK_LAMBDA {
          return a(i, j) - RoundedProduct(Splat<V>(multiplier), a(k, j));
        };
        a(i, first) = Select(right, rest(first), a(i, first));
        for (int j = first + 1; j < vectors_; ++j) a(i, j) = rest(j);
        entries(i, k) = multiplier;
      }
    }
    return status;
  }

  const int n_, vectors_;
  const Rows lu_;
  const Scratch<S> pivots_;
  const LuPanel<S> panel_;
};

template <class S>
void Run(const LuProblem& problem, int64_t begin, int64_t end) {
  const int n = problem.n, k = problem.k;
  const LuGoal goal = problem.goal;
  const ptrdiff_t area = ptrdiff_t{n} * n, rhs_area = ptrdiff_t{n} * k;
  const RowLu<S> lu(n);
  const int panel_columns = Min(k, kRowPanelVectors * RowMatrix<S>::kWidth);
  const bool one = goal == LuGoal::kSolve && k == 1;
  const RowMatrix<S> work(one ? 1 : n, one || goal == LuGoal::kInverse ? n : panel_columns);
  const Scratch<int32_t> columns(n);
  S* const out = static_cast<S*>(problem.out);
  for (int64_t member = begin; member < end; ++member) {
    const S* const a = static_cast<const S*>(problem.a) + member * area;
    const bool fills = goal == LuGoal::kFactors || goal == LuGoal::kInverse;
    S status = lu.Factor(a, {a + area, fills ? out + member * area : nullptr, area * sizeof(S)});
    switch (goal) {
      case LuGoal::kFactors:
        lu.factors().Store(out + member * area, n, n);
        std::copy_n(lu.pivots(), n, problem.pivots + member * n);
        break;
      case LuGoal::kSolve: {
        const S* const b = static_cast<const S*>(problem.b) + member * rhs_area;
        S* const x = out + member * rhs_area;
        if (!(one ? lu.SolveOne(work, b, x) : lu.Solve(work, b, x, k))) status = kStatusNonFinite;
        break;
      }
      case LuGoal::kInverse:
        lu.Invert(work, columns.data(), out + member * area);
        break;
      case LuGoal::kDet:
        out[member] = lu.Product().Value();
        continue;
      case LuGoal::kSlogdet: {
        const Determinant<S> product = lu.Product();
        out[member] = product.Sign();
        static_cast<S*>(problem.logabsdet)[member] = product.LogAbs();
        continue;
      }
    }
    problem.status[member] = static_cast<int32_t>(status);
  }
}

}  // namespace

template <>
void LuInRows<kIsa>(const LuProblem& problem, ThreadPool& pool) {
  const double area = 1.0 * problem.n * problem.n;
  const double cost = Nanoseconds(problem.dtype, 3 * area, area * (problem.n / 3.0 + problem.k));
  WithRealElement(problem.dtype, [&]<class S>() {
    ParallelFor(pool, problem.batch, cost,
                [&](int64_t begin, int64_t end) { Run<S>(problem, begin, end); });
  });
}

}  // namespace jaxkernels
