// The operation of jaxkernels_tgevc.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/pencil.h"

namespace jaxkernels::inline JK_ISA {

// Back substitution in beta s - alpha t, with a thread for each eigenvalue.
template <class T>
class PencilVectorsOperation {
  using V = RealOf<T>;
  using C = Complex<V>;

 public:
  constexpr explicit PencilVectorsOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        s_(plan.Operand(0)),
        t_(plan.Operand(1)),
        alpha_(plan.template Operand<C>(2)),
        beta_(plan.template Operand<V>(3)),
        x_(plan.template Result<C>(0)) {
    plan.Expect(2.0 * n_ * n_ * (n_ + 24), n_);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const Matrix<T> s = work(s_), t = work(t_);
    const Matrix<C> x = work(x_);
    const Normalized<V> of_s = Normalize(team, s, n_), of_t = Normalize(team, t, n_);
    ForEach(team, 0, n_, [&](int j) JK_LAMBDA {
      const C alpha = work(alpha_)[j] * InversePowerOfTwo(of_s.unit);
      const V beta = work(beta_)[j] * InversePowerOfTwo(of_t.unit);
      const V scale = UnitScale(Max(AbsMax(alpha), Abs(beta)));
      Substitute(s, t, alpha * scale, beta * scale, j, x.Column(j));
    });
    const Mask<V> finite = of_s.finite & of_t.finite & (ProbeFinite(team, x, n_, n_) == V{});
    Restore(team, x, n_, n_, Splat<V>(1), finite);
  }

 private:
  JK_INLINE void Substitute(Matrix<T> s, Matrix<T> t, C alpha, V beta, int j, Matrix<C> x) const {
    const int n = n_, end = Min(j + (kIsComplex<T> ? 1 : 2), n);
    const C one{Splat<V>(1), V{}};
    const auto entry = [&](int i, int k) JK_LAMBDA {
      return AsComplex(s(i, k)) * beta - (i > k ? C{} : alpha * AsComplex(t(i, k)));
    };
    // A repeated eigenvalue is moved by a rounding error.
    const V least = Splat<V>(Limits<ScalarOf<T>>::kEpsilon) *
                    Max(Abs1(alpha) * Abs(beta), Splat<V>(Limits<ScalarOf<T>>::kEpsilon));
    const auto divide = [&](C value, C pivot) JK_LAMBDA {
      return Divisor<C>(Select(Abs1(pivot) < least, one * least, pivot)).Divide(value);
    };
    for (int i = 0; i < n; ++i) x[i] = C{};
    // The second row of a block waits for the first, and leaves its remainder here.
    C lower_rest{};
    JK_ROLLED
    for (int i = end - 1; i >= 0; --i) {
      C rest{};
      for (int k = i + 1; k < end; ++k) rest = MinusProduct(rest, entry(i, k), x[k]);
      const C lone = i > j ? C{} : i == j ? one : divide(rest, entry(i, i));
      x[i] = Select(StartsBlock(s, n, i - 1), C{}, lone);
      V size = AbsMax(x[i]);
      const Mask<V> block = StartsBlock(s, n, i);
      if (i <= j && Any<V>(block)) {
        C a = entry(i, i), b = entry(i, i + 1), c = entry(i + 1, i), d = entry(i + 1, i + 1);
        C top = rest, first, second;
        const bool own = i + 1 >= j;
        const Mask<V> exchange = own ? Abs1(c) + Abs1(d) > Abs1(a) + Abs1(b) : Abs1(c) > Abs1(a);
        SwapWhere(exchange, a, c);
        SwapWhere(exchange, b, d);
        SwapWhere(exchange, top, lower_rest);
        if (own) {  // The block is singular, and its larger row gives the null vector.
          const V scale = UnitScale(Max(AbsMax(a), AbsMax(b)));
          first = -b * scale;
          second = a * scale;
        } else {
          const C factor = divide(c, a);
          second = divide(lower_rest - factor * top, d - factor * b);
          first = divide(top - b * second, a);
        }
        x[i] = Select(block, first, x[i]);
        x[i + 1] = Select(block, second, x[i + 1]);
        size = Select(block, Max(AbsMax(first), AbsMax(second)), size);
      }
      lower_rest = rest;
      const Mask<V> grown = size > Splat<V>(16);
      if (!Any<V>(grown)) continue;
      const V shrink = Select(grown, UnitScale(size), Splat<V>(1));
      for (int k = i; k < end; ++k) x[k] = x[k] * shrink;
    }
  }

  int n_;
  Array<T> s_, t_;
  Array<C> alpha_;
  Array<V> beta_;
  Array<C> x_;
};

}  // namespace jaxkernels::inline JK_ISA
