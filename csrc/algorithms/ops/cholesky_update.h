// The operation of jaxkernels_cholesky_update.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"

namespace jaxkernels::inline JK_ISA {

// A rotation for each row of R takes one entry out of w^H. A downdate's rotations are hyperbolic,
// and are stable only in the mixed form, which computes the new w from the new row.
template <class T>
class CholeskyUpdateOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit CholeskyUpdateOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        downdate_(plan.Flag("downdate")),
        r_(plan.Result(0, plan.Operand(0))),
        w_(plan.Operand(1)) {
    plan.Expect((50.0 + 3.0 * n_) * n_, n_, Sharing::kRepeatsWork);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    const Matrix<T> r = work(r_), w = work(w_);
    const V one = Splat<V>(1);
    V probe{};
    for (int k = 0; k < n; ++k) {
      const V power = PowerOfTwoBelow(Max(AbsMax(r(k, k)), AbsMax(w[k])));
      T f = r(k, k) * InversePowerOfTwo(power), g = w[k] * InversePowerOfTwo(power);
      const Mask<V> idle = Abs1(w[k]) == V{};
      const V size_f = Size(f), size_g = Size(g);
      const V squared =
          downdate_ ? (size_f - size_g) * (size_f + size_g) : AbsSquared(f) + AbsSquared(g);
      const V length = Sqrt(squared), inverse = one / length;
      T c = Select(idle, FromParts<T>(one), f * inverse), s = Select(idle, T{}, g * inverse);
      T diagonal = Select(idle, r(k, k), FromParts<T>(length * power));
      probe += ZeroIfFinite(c) + ZeroIfFinite(s) + ZeroIfFinite(diagonal);
      const Divisor<T> by_c(Conj(c));
      ForEach(team, k + 1, n, [&](int j) JK_LAMBDA {
        T old = r(k, j), z = Conj(w[j]);
        T entry = PlusProduct(Conj(c) * old, downdate_ ? -s : s, z);
        r(k, j) = entry;
        w[j] = Conj(downdate_ ? by_c.Divide(MinusProduct(z, Conj(s), entry))
                              : MinusProduct(c * z, Conj(s), old));
      });
      Share(team, 0, k + 1, [&](int j) JK_LAMBDA { r(k, j) = j < k ? T{} : diagonal; });
    }
    // An entry that is not finite reaches a later rotation through w.
    team.Sync();
    NaNUnless(team, probe == V{}, r, n, n);
  }

 private:
  static JK_INLINE V Size(T x) {
    if constexpr (kIsComplex<T>) {
      return Sqrt(AbsSquared(x));
    } else {
      return Abs(x);
    }
  }

  int n_;
  bool downdate_;
  Array<T> r_, w_;
};

}  // namespace jaxkernels::inline JK_ISA
