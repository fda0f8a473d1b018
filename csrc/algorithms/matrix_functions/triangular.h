// The square root and logarithm of a complex upper-triangular matrix, and Sylvester's equation.
#pragma once

#include "algorithms/matrix_functions/elementary.h"
#include "algorithms/matrix_functions/plan.h"

namespace jaxkernels::inline JK_ISA {

// Clears what lies below the diagonal, and returns LargestEntry of the rest.
template <class Team, class T>
JK_OUTLINE RealOf<T> KeepUpper(const Team& team, Matrix<T> t, int n) {
  team.ForEach(n, [&](int i) JK_LAMBDA {
    for (int j = 0; j < i; ++j) t(i, j) = T{};
  });
  return LargestEntry(team, t, n, n);
}

// sum - a(i, :) b(:, j), over [begin, end).
template <class T>
JK_INLINE T MinusDot(T sum, Matrix<T> a, int i, Matrix<T> b, int j, int begin, int end) {
  T dot{};
  for (int k = begin; k < end; ++k) dot = dot + a(i, k) * b(k, j);
  return sum - dot;
}

// Replaces the `active` members by their roots, a superdiagonal at a time. Between two eigenvalues
// that are zero or nearly so, a remainder of at most `noise` counts as zero.
template <class Team, class T>
JK_OUTLINE void TakeRoot(const Team& team, Matrix<T> t, int n, Mask<RealOf<T>> active,
                         RealOf<T> noise) {
  team.ForEach(n,
               [&](int i) JK_LAMBDA { t(i, i) = Select(active, PrincipalRoot(t(i, i)), t(i, i)); });
  for (int distance = 1; distance < n; ++distance) {
    team.ForEach(n - distance, [&](int i) JK_LAMBDA {
      const int j = i + distance;
      T rest = MinusDot(t(i, j), t, i, t, j, i + 1, j);
      T entry = Divisor<T>(t(i, i) + t(j, j)).Divide(rest);
      const Mask<RealOf<T>> spurious = (Abs1(rest) <= noise) & !(AbsSquared(entry) <= noise);
      t(i, j) = Select(active, Select(spurious, T{}, entry), t(i, j));
    });
  }
}

struct RootPlan {
  int n;

  JK_INLINE int Operands() const { return 1; }
  JK_INLINE Region Operand(int) const { return {n, n}; }
  JK_INLINE Region Result() const { return {n, n}; }
  JK_INLINE ptrdiff_t Elements() const { return Result().End(); }

  template <class Team, class T>
  JK_INLINE void Run(const Team& team, T* work) const {
    using V = RealOf<T>;
    const Matrix<T> t = Result().In(work);
    const V largest = KeepUpper(team, t, n);
    const Mask<V> finite = IsFiniteSize(largest);
    TakeRoot(team, t, n, finite, largest * Splat<V>(n * Limits<ScalarOf<T>>::kEpsilon));
    NaNUnless(team, finite & IsFiniteSize(KeepUpper(team, t, n)), t, n, n);
  }
};

// Inverse scaling and squaring: roots bring T near I, where a Pade approximant applies. That gives
// only the entries above the diagonal, which suffer no cancellation in T - I.
struct LogarithmPlan {
  int n;

  JK_INLINE int Operands() const { return 1; }
  JK_INLINE Region Operand(int) const { return {n, n}; }
  JK_INLINE Region Result() const { return Operand(0).Next(); }
  JK_INLINE ptrdiff_t Elements() const { return Result().Next().End(); }

  template <class Team, class T>
  JK_INLINE void Run(const Team& team, T* work) const {
    using V = RealOf<T>;
    const int n = this->n;
    const V one = Splat<V>(1);
    const Matrix<T> t = Operand(0).In(work), x = Result().In(work);
    const Mask<V> finite = IsFiniteSize(KeepUpper(team, t, n));
    const V top = team.Largest(n, [&](int i) JK_LAMBDA { return AbsMax(t(i, i)); });
    const V inverse_bottom =
        team.Largest(n, [&](int i) JK_LAMBDA { return one / AbsMax(t(i, i)); });
    const Mask<V> regular = finite & IsFiniteSize(inverse_bottom);
    // A factor changes only the diagonal of the logarithm. This one centres the eigenvalues on 1.
    const V scale = InversePowerOfTwo(PowerOfTwoBelow(Sqrt(top) / Sqrt(inverse_bottom / 2)));
    team.ForEach(n, n, [&](int i, int j) JK_LAMBDA {
      x(i, j) = i == j ? Log(t(i, i)) : T{};
      t(i, j) = t(i, j) * scale;
    });

    V growth = one, distance;
    for (int roots = 0;; ++roots) {
      distance = team.Largest(n, [&](int i) JK_LAMBDA {
        V sum = Abs1(t(i, i) - FromParts<T>(one));
        for (int j = i + 1; j < n; ++j) sum += Abs1(t(i, j));
        return sum;
      });
      const Mask<V> active = regular & (distance > Splat<V>(kRadius)) & IsFiniteSize(distance);
      if (roots == Limits<ScalarOf<T>>::kExponentBias || !team.Any(active)) break;
      TakeRoot(team, t, n, active, V{});
      growth = Select(active, growth + growth, growth);
    }
    AddApproximant(team, work, growth);
    const Mask<V> converged = regular & (distance <= Splat<V>(kRadius));
    NaNUnless(team, converged & IsFiniteSize(KeepUpper(team, x, n)), x, n, n);
  }

 private:
  static constexpr double kRadius = 0.25;

  // With E = T - I, log T is the integral of (I + s E)^-1 E over s in [0, 1], and Gauss-Legendre
  // quadrature of that is the diagonal Pade approximant.
  template <class Team, class T>
  JK_INLINE void AddApproximant(const Team& team, T* work, RealOf<T> growth) const {
    using V = RealOf<T>;
    constexpr bool kSingle = sizeof(ScalarOf<T>) == 4;
    // The positive nodes on [-1, 1] and their weights: of the 4-point rule, then the 8-point one.
    constexpr double kRule[][2] = {
        {0.3399810435848563, 0.6521451548625461}, {0.8611363115940526, 0.3478548451374539},
        {0.1834346424956498, 0.3626837833783620}, {0.5255324099163290, 0.3137066458778873},
        {0.7966664774136267, 0.2223810344533745}, {0.9602898564975363, 0.1012285362903763}};
    const Matrix<T> e = Operand(0).In(work), x = Result().In(work), y = Result().Next().In(work);
    team.ForEach(n, [&](int i) JK_LAMBDA { e(i, i).re -= Splat<V>(1); });
    for (int point = kSingle ? 0 : 4; point < (kSingle ? 4 : 12); ++point) {
      const V node = Splat<V>((1 + (point % 2 ? 1 : -1) * kRule[point / 2][0]) / 2);
      const V weight = growth * Splat<V>(kRule[point / 2][1] / 2);
      // A column at a time, y = s (I + s E)^-1 E by back substitution.
      team.ForEach(n, [&](int j) JK_LAMBDA {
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
};

// A X + X B = C. An entry needs those below it and to its left, so each diagonal is independent.
struct SylvesterPlan {
  int m, n;

  JK_INLINE int Operands() const { return 3; }
  JK_INLINE Region Operand(int index) const {
    const Region a{m, m}, b{n, n, a.End()};
    return index == 0 ? a : index == 1 ? b : Region{m, n, b.End()};
  }
  JK_INLINE Region Result() const { return Operand(2); }
  JK_INLINE ptrdiff_t Elements() const { return Result().End(); }

  template <class Team, class T>
  JK_INLINE void Run(const Team& team, T* work) const {
    const int m = this->m, n = this->n;
    const Matrix<T> a = Operand(0).In(work), b = Operand(1).In(work), x = Result().In(work);
    const auto finite = IsFiniteSize(KeepUpper(team, a, m)) & IsFiniteSize(KeepUpper(team, b, n));
    for (int offset = 1 - m; offset < n; ++offset) {
      const int first = Max(-offset, 0);
      team.ForEach(Min(m, n - offset) - first, [&](int index) JK_LAMBDA {
        const int i = first + index, j = i + offset;
        T rest = MinusDot(MinusDot(x(i, j), a, i, x, j, i + 1, m), x, i, b, j, 0, j);
        x(i, j) = Divisor<T>(a(i, i) + b(j, j)).Divide(rest);
      });
    }
    NaNUnless(team, finite & IsFiniteSize(LargestEntry(team, x, m, n)), x, m, n);
  }
};

}  // namespace jaxkernels::inline JK_ISA
