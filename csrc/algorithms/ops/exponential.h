// The operation of jaxkernels_expm and _expm_frechet: scaling and squaring a Taylor polynomial.
//
// The iterate X is held as G = D - X, where D is diagonal: 1 while that entry of X is near 1, and
// 0 afterwards. So the slow parts of a stiff matrix are not rounded away against the identity, and
// more squarings than they need cost them no accuracy.
#pragma once

#include "algorithms/core/elementary.h"
#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"
#include "algorithms/steps/product.h"

namespace jaxkernels::inline JK_ISA {

// With `derivative`, each matrix has its derivative stacked below it, and that is the result. A
// Fixed order is for one thread, and no derivative.
template <class T, class Size = int>
class ExponentialOperation {
  using V = RealOf<T>;

 public:
  constexpr ExponentialOperation(Plan<T>& plan, bool derivative) : derivative_(derivative) {
    if constexpr (!kIsFixed<Size>) n_ = plan.Size('n');
    const int64_t n = n_, rows = derivative ? 2 * n : n;
    stacks_ = plan.Operand(0, plan.Scratch(6 * rows, n));
    diagonals_ = plan.Scratch(1, 2 * n);
    if (derivative) plan.Operand(1, stacks_.FromRow(n));
    plan.Result(0, stacks_.FromRow(rows - n));
    plan.Expect((derivative ? 24.0 : 8.0) * n * n * (n + 24),
                (n + kProductStrip - 1) / kProductStrip * n);
  }

  JK_OUTLINE void Run(const auto& team, const auto& work) const {
    const V one = Splat<V>(1);
    const Size n = n_;
    const bool derivative = Derivative();
    const Matrix<T> a = Stack(work, 0);
    T* const diagonal = Diagonal(work);

    const V largest = LargestEntry(team, a, n, n);
    const V direction = derivative ? LargestEntry(team, a.From(n, 0), n, n) : one;
    const Mask<V> finite = IsFiniteSize(largest) & IsFiniteSize(direction);
    // This first scaling only keeps the fourth power from overflowing.
    const V headroom = Splat<V>(kIsSingle ? 0x1p-18 : 0x1p-200);
    const V unit = Select(finite, Max(PowerOfTwoBelow(largest * headroom), one), one);
    const V direction_unit = PowerOfTwoBelow(direction);
    ForEach(team, 0, n, [&](int i) JK_LAMBDA { diagonal[i] = a(i, i); });
    if (derivative || Any<V>((unit != one) | !finite)) {
      const V scale = InversePowerOfTwo(unit), direction_scale = InversePowerOfTwo(direction_unit);
      ForEachEntry(team, Rows(), n, [&](int i, int j) JK_LAMBDA {
        a(i, j) = Select(finite, a(i, j) * (i < n ? one : direction_scale) * scale, T{});
      });
    }
    const Mask<V> triangular = finite & IsTriangular(team, a);

    const V rate = FormPowers(team, work);
    const V divisor = Max(PowerOfTwoBelow(rate * Splat<V>(2 / kLargestRate)), one);
    const V scale = InversePowerOfTwo(divisor);
    if (Any<V>(divisor != one)) ScalePowers(team, work, scale);
    SumSeries(team, work, rate * scale);
    Square(team, work, Log2OfPower(unit) + Log2OfPower(divisor), triangular);

    const Matrix<T> g = Stack(work, 4).From(derivative ? +n : 0, 0),
                    x = a.From(derivative ? +n : 0, 0);
    ForEachEntry(team, n, n,
                 [&](int i, int j) JK_LAMBDA { x(i, j) = (T{} - g(i, j)) * direction_unit; });
    if (!derivative) {
      const bool any_triangular = Any<V>(triangular);
      ForEach(team, 0, n, [&](int i) JK_LAMBDA {
        x(i, i) = x(i, i) + Shifts(work)[i];
        if (any_triangular) x(i, i) = Select(triangular, Exp(diagonal[i]), x(i, i));
      });
    }
    NaNUnless(team, finite, x, n, n);
  }

 private:
  static constexpr bool kIsSingle = sizeof(ScalarOf<T>) == 4;
  // Up to this rate, rate^m / m! is below the unit roundoff at degree 12 (single) or 20 (double).
  static constexpr double kLargestRate = 1.32;

  JK_INLINE bool Derivative() const { return !kIsFixed<Size> && derivative_; }
  JK_INLINE Size Rows() const {
    if constexpr (kIsFixed<Size>) {
      return n_;
    } else {
      return derivative_ ? 2 * n_ : n_;
    }
  }
  // The stacks hold A, -A^2, A^3, -A^4, G and a spare.
  JK_INLINE Matrix<T> Stack(const auto& work, int index) const {
    Matrix<T> all = work(stacks_);
    if constexpr (kIsFixed<Size>) all.row_stride = n_;  // As it was, but now a constant.
    return all.From(index * Rows(), 0);
  }
  // Those of A and of D.
  JK_INLINE T* Diagonal(const auto& work) const { return work(diagonals_).data; }
  JK_INLINE T* Shifts(const auto& work) const { return Diagonal(work) + n_; }

  // C -= A B, with the product rule for the derivatives.
  JK_INLINE void Subtract(const auto& team, Matrix<T> c, Matrix<T> a, Matrix<T> b) const {
    SubtractSquareProduct(team, c, a, b, Rows(), n_);
    if (Derivative()) SubtractSquareProduct(team, c.From(n_, 0), a, b.From(n_, 0), n_, n_);
  }

  JK_INLINE Mask<V> IsTriangular(const auto& team, Matrix<T> a) const {
    const Size n = n_;
    const Mask<V> possible = (Abs1(a(0, n - 1)) == V{}) | (Abs1(a(n - 1, 0)) == V{});
    if (n > 1 && !Any<V>(possible)) return possible;
    const auto is_upper = [&](Matrix<T> b) JK_LAMBDA {
      return V{} == Largest(team, 0, n, [&](int i) JK_LAMBDA {
               V sum{};
               for (int j = 0; j < i; ++j) sum += Abs1(b(i, j));
               return sum;
             });
    };
    return is_upper(a) | is_upper(a.Transposed());
  }

  // Returns a rate r with |A^k| <= |A| r^(k - 1) for every k. Unless A is normal, it can be far
  // below |A|.
  JK_INLINE V FormPowers(const auto& team, const auto& work) const {
    const Size n = n_;
    V norms[4];
    for (int k = 0; k < 4; ++k) {
      const Matrix<T> power = Stack(work, k);
      if (k > 0) {
        ForEachEntry(team, Rows(), n, [&](int i, int j) JK_LAMBDA { power(i, j) = T{}; });
        Subtract(team, power, Stack(work, k > 1), Stack(work, k > 2));
      }
      norms[k] = Largest(team, 0, n, [&](int i) JK_LAMBDA {
        V sum{};
        For(0, n, [&](int j) JK_LAMBDA { sum += Abs1(power(i, j)); });
        return sum;
      });
    }
    const V norm = Max(norms[0], Splat<V>(Limits<ScalarOf<T>>::kMin));
    return Max(norms[1] / norm, Sqrt(Max(norms[2] / norm, Sqrt(norms[3]))));
  }

  JK_INLINE void ScalePowers(const auto& team, const auto& work, V scale) const {
    const Size n = n_;
    V factor = scale;
    for (int k = 0; k < 4; ++k, factor *= scale) {
      const Matrix<T> power = Stack(work, k);
      ForEachEntry(team, Rows(), n,
                   [&](int i, int j) JK_LAMBDA { power(i, j) = power(i, j) * factor; });
    }
  }

  // G = I - exp(A), by Horner's rule in A^4 over groups of four terms. A member that needs fewer
  // groups than its neighbours has zeros for the others.
  JK_INLINE void SumSeries(const auto& team, const auto& work, V rate) const {
    const Size n = n_;
    const auto above = [&](double limit)
                           JK_LAMBDA { return Select(rate > Splat<V>(limit), Splat<V>(1), V{}); };
    const V last =
        Splat<V>(1) + (kIsSingle ? above(0.47) : above(0.038) + above(0.24) + above(0.68));
    // -1 / k!
    constexpr auto coefficients = [] {
      struct {
        ScalarOf<T> at[21];
      } table{};
      double factorial = 1;
      for (int k = 1; k <= 20; ++k) table.at[k] = static_cast<ScalarOf<T>>(-1 / (factorial *= k));
      return table;
    }();
    const Matrix<T> a1 = Stack(work, 0), a2 = Stack(work, 1);
    const Matrix<T> a3 = Stack(work, 2), a4 = Stack(work, 3);
    for (int group = kIsSingle ? 2 : 4; group >= 0; --group) {
      const V index = Splat<V>(group);
      if (!Any<V>(index <= last)) continue;
      const auto term = [&](int k, Mask<V> used) JK_LAMBDA {
        return Select(used, Splat<V>(coefficients.at[4 * group + k]), V{});
      };
      const V c0 = term(0, index <= last), c1 = term(1, index <= last);
      const V c2 = term(2, index <= last), c3 = term(3, index <= last), c4 = term(4, index == last);
      const Matrix<T> sum = Stack(work, 4 + group % 2);
      ForEachEntry(team, Rows(), n, [&](int i, int j) JK_LAMBDA {
        sum(i, j) = a3(i, j) * c3 - a4(i, j) * c4 - a2(i, j) * c2 + a1(i, j) * c1;
      });
      ForEach(team, 0, n, [&](int i) JK_LAMBDA { sum(i, i) = sum(i, i) + FromParts<T>(c0); });
      if (Any<V>(index < last)) Subtract(team, sum, Stack(work, 5 - group % 2), a4);
    }
  }

  JK_INLINE void Square(const auto& team, const auto& work, V remaining, Mask<V> triangular) const {
    const Size n = n_;
    const Matrix<T> g = Stack(work, 4), next = Stack(work, 5);
    T* const shifts = Shifts(work);
    const V one = Splat<V>(1), most = Splat<V>(Limits<ScalarOf<T>>::kExponentBias - 1);
    ForEach(team, 0, n, [&](int i) JK_LAMBDA { shifts[i] = FromParts<T>(one); });
    for (; Any<V>(remaining > V{}); remaining -= one) {
      const Mask<V> active = remaining > V{};
      // The diagonal of a triangular iterate is known, so its errors need not build up.
      const Mask<V> known = triangular & active & (remaining <= most);
      const bool any_known = Any<V>(known);
      ForEach(team, 0, n, [&](int i) JK_LAMBDA {
        const Mask<V> far = active & (Abs1(g(i, i)) > Splat<V>(0.5));
        g(i, i) = Select(far, g(i, i) - shifts[i], g(i, i));
        shifts[i] = Select(far, T{}, shifts[i]);
        if (!any_known) return;
        T exact = Exp(Diagonal(work)[i] * PowerOfTwo(-Select(known, remaining, V{})));
        g(i, i) = Select(known & (Re(shifts[i]) == V{}), -exact, g(i, i));
      });
      ForEachEntry(team, Rows(), n, [&](int i, int j) JK_LAMBDA {
        next(i, j) = g(i, j) * (Re(shifts[i < n ? i : i - n]) + Re(shifts[j]));
      });
      Subtract(team, next, g, g);
      ForEachEntry(team, Rows(), n,
                   [&](int i, int j) JK_LAMBDA { g(i, j) = Select(active, next(i, j), g(i, j)); });
    }
  }

  Size n_{};
  bool derivative_;
  Array<T> stacks_{}, diagonals_{};
};

}  // namespace jaxkernels::inline JK_ISA
