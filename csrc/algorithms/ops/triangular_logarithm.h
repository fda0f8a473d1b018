// The operation of jaxkernels_trlog.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/triangular.h"

namespace jaxkernels::inline JK_ISA {

// Inverse scaling and squaring: roots bring T near I, where a Pade approximant applies. That gives
// only the entries above the diagonal, which suffer no cancellation in T - I.
template <class T>
class TriangularLogarithmOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit TriangularLogarithmOperation(Plan<T>& plan)
      : n_(plan.Size('n')), t_(plan.Operand(0)), x_(plan.Result(0)), y_(plan.Scratch(n_, n_)) {
    plan.Expect(6.0 * n_ * n_ * (n_ + 24), n_);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    const V one = Splat<V>(1);
    const Matrix<T> t = work(t_), x = work(x_);
    const Mask<V> finite = IsFiniteSize(KeepUpper(team, t, n));
    const V top = Largest(team, 0, n, [&](int i) JK_LAMBDA { return AbsMax(t(i, i)); });
    const V inverse_bottom =
        Largest(team, 0, n, [&](int i) JK_LAMBDA { return one / AbsMax(t(i, i)); });
    const Mask<V> regular = finite & IsFiniteSize(inverse_bottom);
    // A factor changes only the diagonal of the logarithm. This one centres the eigenvalues on 1.
    const V scale = InversePowerOfTwo(PowerOfTwoBelow(Sqrt(top) / Sqrt(inverse_bottom / 2)));
    ForEachEntry(team, n, n, [&](int i, int j) JK_LAMBDA {
      x(i, j) = i == j ? Log(t(i, i)) : T{};
      t(i, j) = t(i, j) * scale;
    });

    V growth = one, distance;
    for (int roots = 0;; ++roots) {
      distance = Largest(team, 0, n, [&](int i) JK_LAMBDA {
        V sum = Abs1(t(i, i) - FromParts<T>(one));
        for (int j = i + 1; j < n; ++j) sum += Abs1(t(i, j));
        return sum;
      });
      const Mask<V> active = regular & (distance > Splat<V>(kRadius)) & IsFiniteSize(distance);
      if (roots == Limits<ScalarOf<T>>::kExponentBias || !Any<V>(active)) break;
      TakeRoot(team, t, n, active, V{});
      growth = Select(active, growth + growth, growth);
    }
    AddApproximant(team, t, x, work(y_), growth);
    const Mask<V> converged = regular & (distance <= Splat<V>(kRadius));
    NaNUnless(team, converged & IsFiniteSize(KeepUpper(team, x, n)), x, n, n);
  }

 private:
  static constexpr double kRadius = 0.25;

  // With E = T - I, log T is the integral of (I + s E)^-1 E over s in [0, 1], and Gauss-Legendre
  // quadrature of that is the diagonal Pade approximant.
  JK_INLINE void AddApproximant(const auto& team, Matrix<T> e, Matrix<T> x, Matrix<T> y,
                                V growth) const {
    const int n = n_;
    constexpr bool kSingle = sizeof(ScalarOf<T>) == 4;
    // The positive nodes on [-1, 1] and their weights: of the 4-point rule, then the 8-point one.
    constexpr double kRule[][2] = {
        {0.3399810435848563, 0.6521451548625461}, {0.8611363115940526, 0.3478548451374539},
        {0.1834346424956498, 0.3626837833783620}, {0.5255324099163290, 0.3137066458778873},
        {0.7966664774136267, 0.2223810344533745}, {0.9602898564975363, 0.1012285362903763}};
    ForEach(team, 0, n, [&](int i) JK_LAMBDA { e(i, i).re -= Splat<V>(1); });
    for (int point = kSingle ? 0 : 4; point < (kSingle ? 4 : 12); ++point) {
      const V node = Splat<V>((1 + (point % 2 ? 1 : -1) * kRule[point / 2][0]) / 2);
      const V weight = growth * Splat<V>(kRule[point / 2][1] / 2);
      // A column at a time, y = s (I + s E)^-1 E by back substitution.
      ForEach(team, 0, n, [&](int j) JK_LAMBDA {
        for (int i = j; i >= 0; --i) {
          T pivot = e(i, i) * node + FromParts<T>(Splat<V>(1));
          T entry = MinusDot(e(i, j), e, i, y, j, i + 1, j + 1) *
                    (Conj(pivot) * (Splat<V>(1) / AbsSquared(pivot)));
          y(i, j) = entry * node;
          if (i < j) x(i, j) = x(i, j) + entry * weight;
        }
      });
    }
  }

  int n_;
  Array<T> t_, x_, y_;
};

}  // namespace jaxkernels::inline JK_ISA
