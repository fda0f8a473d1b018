// The operation of jaxkernels_gecon.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"
#include "algorithms/steps/rotation.h"

namespace jaxkernels::inline JK_ISA {

// Climbs from column to column of the inverse along the gradient of their 1-norm (Hager, 1984),
// then tries a vector that defeats the known traps for that (Higham, 1988). Exchanging rows changes
// no norm, so the pivots are not needed.
template <class T>
class ConditionOperation {
  using V = RealOf<T>;
  static constexpr int kMostRounds = 5;

 public:
  constexpr explicit ConditionOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        by_rows_(plan.Flag("by_rows")),
        a_(plan.OperandInPlace(0)),
        lu_(plan.Operand(1)),
        x_(plan.Scratch(1, n_)),
        rcond_(plan.template Result<V>(0)) {
    plan.Expect((100.0 + 12 * n_) * n_, n_);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    const Matrix<T> a = work(a_).TransposedIf(by_rows_), lu = work(lu_);
    const V largest = LargestEntry(team, a, n, n), scale = UnitScale(largest);
    const V norm = Largest(team, 0, n, [&](int j) JK_LAMBDA {
      V sum{};
      for (int i = 0; i < n; ++i) sum += Size(a(i, j) * scale);
      return sum;
    });
    const Mask<V> finite = IsFiniteSize(largest) & (ProbeFinite(team, lu, n, n) == V{});
    ForEach(team, 0, n, [&](int i) JK_LAMBDA {
      for (int j = i; j < n; ++j) lu(i, j) = lu(i, j) * scale;
    });
    const V one = Splat<V>(1), condition = n > 0 ? norm * NormOfInverse(team, lu, work(x_)) : one;
    const V rcond = Select(IsFiniteSize(condition), one / condition, V{});
    Once(team, [&]() JK_LAMBDA { work(rcond_)[0] = Select(finite, rcond, NotANumber<V>()); });
  }

 private:
  static JK_INLINE V Size(T x) { return kIsComplex<T> ? Hypot(Re(x), Im(x)) : Abs1(x); }

  // A lower bound, which is infinite if a solve overflows or divides by zero.
  JK_INLINE V NormOfInverse(const auto& team, Matrix<T> lu, Matrix<T> x) const {
    const int n = n_;
    const auto norm_of_solution = [&](auto&& entry) JK_LAMBDA {
      team.Sync();
      ForEach(team, 0, n, [&](int i) JK_LAMBDA { x[i] = FromParts<T>(entry(i)); });
      Solve(team, lu, x, by_rows_);
      return Min(Sum(team, 0, n, [&](int i) JK_LAMBDA { return Size(x[i]); }), Infinity<V>());
    };
    V best{}, column{};
    Mask<V> climbing = V{} == V{};
    for (int round = 0; Any<V>(climbing); ++round) {
      const V norm = norm_of_solution([&](int i) JK_LAMBDA {
        return round ? Select(column == Splat<V>(i), Splat<V>(1), V{}) : Splat<V>(1.0 / n);
      });
      climbing = climbing & (norm > best);
      best = Select(climbing, norm, best);
      if (round + 1 == kMostRounds || !Any<V>(climbing)) break;
      ForEach(team, 0, n, [&](int i) JK_LAMBDA {
        const V size = Size(x[i]);
        x[i] = Select(size > V{}, FromParts<T>(Re(x[i]) / size, Im(x[i]) / size),
                      FromParts<T>(Splat<V>(1)));
      });
      Solve(team, lu, x, !by_rows_);
      V steepest{}, here{}, next{};
      for (int i = 0; i < n; ++i) {
        const V slope = Size(x[i]);
        here = Select(column == Splat<V>(i), slope, here);
        next = Select(slope > steepest, Splat<V>(i), next);
        steepest = Max(slope, steepest);
      }
      if (round > 0) climbing = climbing & (here < steepest);
      column = next;
    }
    if (n == 1) return best;
    const V zigzag = norm_of_solution(
        [&](int i) JK_LAMBDA { return Splat<V>((i % 2 ? -1 : 1) * (1 + i / (n - 1.0))); });
    return Max(best, zigzag * Splat<V>(2 / (3.0 * n)));
  }

  // With the product of the factors, or its adjoint.
  JK_OUTLINE void Solve(const auto& team, Matrix<T> lu, Matrix<T> x, bool adjoint) const {
    const int n = n_;
    JK_ROLLED
    for (int backward = 0; backward < 2; ++backward) {
      const Matrix<T> both = lu.TransposedIf(adjoint), t = backward ? both.Reversed(n) : both;
      const Matrix<T> y = backward ? x.ColumnsReversed(n) : x;
      const auto entry = [&](int i, int j) JK_LAMBDA { return adjoint ? Conj(t(i, j)) : t(i, j); };
      const bool unit = adjoint == (backward == 1);
      for (int j = 0; j < n; ++j) {
        const T known = unit ? y[j] : Divisor<T>(entry(j, j)).Divide(y[j]);
        team.Sync();
        ForEach(team, j, n, [&](int i) JK_LAMBDA {
          y[i] = i == j ? known : MinusProduct(y[i], entry(i, j), known);
        });
      }
    }
  }

  int n_;
  bool by_rows_;
  Input<T> a_;
  Array<T> lu_, x_;
  Array<V> rcond_;
};

}  // namespace jaxkernels::inline JK_ISA
