// The matrix exponential and its derivative, by scaling and squaring a Taylor polynomial.
//
// The iterate X is held as G = D - X, where D is diagonal: 1 while that entry of X is near 1, and
// 0 afterwards. So the slow parts of a stiff matrix are not rounded away against the identity, and
// more squarings than they need cost them no accuracy.
#pragma once

#include "algorithms/matrix_functions/elementary.h"
#include "algorithms/matrix_functions/plan.h"

namespace jaxkernels::inline JK_ISA {

struct ExponentialPlan {
  int n;
  // If so, each matrix has its derivative stacked below it, and that is the result.
  bool derivative;

  JK_INLINE int Operands() const { return derivative ? 2 : 1; }
  JK_INLINE Region Operand(int index) const { return Region{n, n}.Next(index); }
  JK_INLINE Region Result() const { return Operand(derivative); }
  JK_INLINE ptrdiff_t Elements() const { return Stack(6).offset + 2 * n; }

  template <class Team, class T>
  JK_OUTLINE void Run(const Team& team, T* work) const {
    using V = RealOf<T>;
    const V one = Splat<V>(1);
    const int n = this->n;
    const Matrix<T> a = Stack(0).In(work);
    T* const diagonal = Diagonal(work);

    const V largest = LargestEntry(team, a, n, n);
    const V direction = derivative ? LargestEntry(team, a.From(n, 0), n, n) : one;
    const Mask<V> finite = IsFiniteSize(largest) & IsFiniteSize(direction);
    // This first scaling only keeps the fourth power from overflowing.
    const V headroom = Splat<V>(kIsSingle<T> ? 0x1p-18 : 0x1p-200);
    const V unit = Select(finite, Max(PowerOfTwoBelow(largest * headroom), one), one);
    const V direction_unit = PowerOfTwoBelow(direction);
    team.ForEach(n, [&](int i) JK_LAMBDA { diagonal[i] = a(i, i); });
    if (derivative || team.Any((unit != one) | !finite)) {
      const V scale = InversePowerOfTwo(unit), direction_scale = InversePowerOfTwo(direction_unit);
      team.ForEach(Rows(), n, [&](int i, int j) JK_LAMBDA {
        a(i, j) = Select(finite, a(i, j) * (i < n ? one : direction_scale) * scale, T{});
      });
    }
    const Mask<V> triangular = finite & IsTriangular(team, a);

    const V rate = FormPowers(team, work);
    const V divisor = Max(PowerOfTwoBelow(rate * Splat<V>(2 / kLargestRate)), one);
    const V scale = InversePowerOfTwo(divisor);
    if (team.Any(divisor != one)) ScalePowers(team, work, scale);
    SumSeries(team, work, rate * scale);
    Square(team, work, Log2OfPower(unit) + Log2OfPower(divisor), triangular);

    const Matrix<T> g = Stack(4).In(work).From(derivative ? n : 0, 0), x = Result().In(work);
    team.ForEach(n, n, [&](int i, int j) JK_LAMBDA { x(i, j) = (T{} - g(i, j)) * direction_unit; });
    if (!derivative) {
      const bool any_triangular = team.Any(triangular);
      team.ForEach(n, [&](int i) JK_LAMBDA {
        x(i, i) = x(i, i) + Shifts(work)[i];
        if (any_triangular) x(i, i) = Select(triangular, Exp(diagonal[i]), x(i, i));
      });
    }
    NaNUnless(team, finite, x, n, n);
  }

 private:
  template <class T>
  static constexpr bool kIsSingle = sizeof(ScalarOf<T>) == 4;
  // Up to this rate, rate^m / m! is below the unit roundoff at degree 12 (single) or 20 (double).
  static constexpr double kLargestRate = 1.32;

  // The work array holds A, -A^2, A^3, -A^4, G and a spare; then the diagonals of A and of D.
  JK_INLINE int Rows() const { return derivative ? 2 * n : n; }
  JK_INLINE Region Stack(int index) const { return Region{Rows(), n}.Next(index); }
  template <class T>
  JK_INLINE T* Diagonal(T* work) const {
    return work + Stack(6).offset;
  }
  template <class T>
  JK_INLINE T* Shifts(T* work) const {
    return Diagonal(work) + n;
  }

  // C -= A B, with the product rule for the derivatives.
  template <class Team, class T>
  JK_INLINE void Subtract(const Team& team, Matrix<T> c, Matrix<T> a, Matrix<T> b) const {
    team.Subtract(c, a, b, Rows(), n);
    if (derivative) team.Subtract(c.From(n, 0), a, b.From(n, 0), n, n);
  }

  template <class Team, class T>
  JK_INLINE Mask<RealOf<T>> IsTriangular(const Team& team, Matrix<T> a) const {
    using V = RealOf<T>;
    const Mask<V> possible = (Abs1(a(0, n - 1)) == V{}) | (Abs1(a(n - 1, 0)) == V{});
    if (n > 1 && !team.Any(possible)) return possible;
    const auto is_upper = [&](Matrix<T> b) JK_LAMBDA {
      return V{} == team.Largest(n, [&](int i) JK_LAMBDA {
        V sum{};
        for (int j = 0; j < i; ++j) sum += Abs1(b(i, j));
        return sum;
      });
    };
    return is_upper(a) | is_upper(a.Transposed());
  }

  // Returns a rate r with |A^k| <= |A| r^(k - 1) for every k. Unless A is normal, it can be far
  // below |A|.
  template <class Team, class T>
  JK_INLINE RealOf<T> FormPowers(const Team& team, T* work) const {
    using V = RealOf<T>;
    const int n = this->n;
    V norms[4];
    for (int k = 0; k < 4; ++k) {
      const Matrix<T> power = Stack(k).In(work);
      if (k > 0) {
        team.ForEach(Rows(), n, [&](int i, int j) JK_LAMBDA { power(i, j) = T{}; });
        Subtract(team, power, Stack(k > 1).In(work), Stack(k > 2).In(work));
      }
      norms[k] = team.Largest(n, [&](int i) JK_LAMBDA {
        V sum{};
        for (int j = 0; j < n; ++j) sum += Abs1(power(i, j));
        return sum;
      });
    }
    const V norm = Max(norms[0], Splat<V>(Limits<ScalarOf<T>>::kMin));
    return Max(norms[1] / norm, Sqrt(Max(norms[2] / norm, Sqrt(norms[3]))));
  }

  template <class Team, class T>
  JK_INLINE void ScalePowers(const Team& team, T* work, RealOf<T> scale) const {
    RealOf<T> factor = scale;
    for (int k = 0; k < 4; ++k, factor *= scale) {
      const Matrix<T> power = Stack(k).In(work);
      team.ForEach(Rows(), n, [&](int i, int j) JK_LAMBDA { power(i, j) = power(i, j) * factor; });
    }
  }

  // G = I - exp(A), by Horner's rule in A^4 over groups of four terms. A member that needs fewer
  // groups than its neighbours has zeros for the others.
  template <class Team, class T>
  JK_INLINE void SumSeries(const Team& team, T* work, RealOf<T> rate) const {
    using V = RealOf<T>;
    const auto above = [&](double limit)
                           JK_LAMBDA { return Select(rate > Splat<V>(limit), Splat<V>(1), V{}); };
    const V last =
        Splat<V>(1) + (kIsSingle<T> ? above(0.47) : above(0.038) + above(0.24) + above(0.68));
    // -1 / k!
    constexpr auto coefficients = [] {
      struct {
        ScalarOf<T> at[21];
      } table{};
      double factorial = 1;
      for (int k = 1; k <= 20; ++k) table.at[k] = static_cast<ScalarOf<T>>(-1 / (factorial *= k));
      return table;
    }();
    const Matrix<T> a1 = Stack(0).In(work), a2 = Stack(1).In(work);
    const Matrix<T> a3 = Stack(2).In(work), a4 = Stack(3).In(work);
    for (int group = kIsSingle<T> ? 2 : 4; group >= 0; --group) {
      const V index = Splat<V>(group);
      if (!team.Any(index <= last)) continue;
      const auto term = [&](int k, Mask<V> used) JK_LAMBDA {
        return Select(used, Splat<V>(coefficients.at[4 * group + k]), V{});
      };
      const V c0 = term(0, index <= last), c1 = term(1, index <= last);
      const V c2 = term(2, index <= last), c3 = term(3, index <= last), c4 = term(4, index == last);
      const Matrix<T> sum = Stack(4 + group % 2).In(work);
      team.ForEach(Rows(), n, [&](int i, int j) JK_LAMBDA {
        sum(i, j) = a3(i, j) * c3 - a4(i, j) * c4 - a2(i, j) * c2 + a1(i, j) * c1;
      });
      team.ForEach(n, [&](int i) JK_LAMBDA { sum(i, i) = sum(i, i) + FromParts<T>(c0); });
      if (team.Any(index < last)) Subtract(team, sum, Stack(5 - group % 2).In(work), a4);
    }
  }

  template <class Team, class T>
  JK_INLINE void Square(const Team& team, T* work, RealOf<T> remaining,
                        Mask<RealOf<T>> triangular) const {
    using V = RealOf<T>;
    const int n = this->n;
    const Matrix<T> g = Stack(4).In(work), next = Stack(5).In(work);
    T* const shifts = Shifts(work);
    const V one = Splat<V>(1), most = Splat<V>(Limits<ScalarOf<T>>::kExponentBias - 1);
    team.ForEach(n, [&](int i) JK_LAMBDA { shifts[i] = FromParts<T>(one); });
    for (; team.Any(remaining > V{}); remaining -= one) {
      const Mask<V> active = remaining > V{};
      // The diagonal of a triangular iterate is known, so its errors need not build up.
      const Mask<V> known = triangular & active & (remaining <= most);
      const bool any_known = team.Any(known);
      team.ForEach(n, [&](int i) JK_LAMBDA {
        const Mask<V> far = active & (Abs1(g(i, i)) > Splat<V>(0.5));
        g(i, i) = Select(far, g(i, i) - shifts[i], g(i, i));
        shifts[i] = Select(far, T{}, shifts[i]);
        if (!any_known) return;
        T exact = Exp(Diagonal(work)[i] * PowerOfTwo(-Select(known, remaining, V{})));
        g(i, i) = Select(known & (Re(shifts[i]) == V{}), -exact, g(i, i));
      });
      team.ForEach(Rows(), n, [&](int i, int j) JK_LAMBDA {
        next(i, j) = g(i, j) * (Re(shifts[i < n ? i : i - n]) + Re(shifts[j]));
      });
      Subtract(team, next, g, g);
      team.ForEach(Rows(), n,
                   [&](int i, int j) JK_LAMBDA { g(i, j) = Select(active, next(i, j), g(i, j)); });
    }
  }
};

}  // namespace jaxkernels::inline JK_ISA
