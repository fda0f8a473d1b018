// The standard form of a generalised Schur form's diagonal blocks, and its eigenvalues.
#pragma once

#include "algorithms/steps/pencil.h"
#include "algorithms/steps/schur_block.h"

namespace jaxkernels::inline JK_ISA {

// Real blocks of order 2, that of t being diagonal, each divided by a power of two. Their
// eigenvalues are (mean +- sqrt(discriminant)) / (t.a t.d).
template <class V>
struct PencilBlock {
  V s_unit, t_unit;
  DiagonalBlock<V> s, t;

  JK_INLINE PencilBlock(const Pencil<V>& p, int k)
      : s(DiagonalBlockAt(p.s, k)), t(DiagonalBlockAt(p.t, k)) {
    s_unit = Shrink(s);
    t_unit = Shrink(t);
  }

  JK_INLINE V Mean() const { return (s.a * t.d + s.d * t.a) * Splat<V>(0.5); }
  JK_INLINE V HalfGap() const { return (s.a * t.d - s.d * t.a) * Splat<V>(0.5); }
  JK_INLINE V Discriminant() const { return HalfGap() * HalfGap() + (s.b * t.d) * (s.c * t.a); }

 private:
  static JK_INLINE V Shrink(DiagonalBlock<V>& m) {
    const V unit = PowerOfTwoBelow(Max(Max(Abs(m.a), Abs(m.b)), Max(Abs(m.c), Abs(m.d))));
    const V scale = InversePowerOfTwo(unit);
    m = {m.a * scale, m.b * scale, m.c * scale, m.d * scale};
    return unit;
  }
};

// Makes t's block at k diagonal, then splits s's if its eigenvalues are real.
template <class Team, class V>
JK_INLINE void StandardizePencilBlock(const Team& team, const Pencil<V>& p, int k, V t_noise) {
  Mask<V> active = StartsBlock(p.s, p.n, k);
  // Both stages turn a vector into the first column, and then its image into the first row.
  JK_ROLLED
  for (int splitting = 0; splitting < 2 && Any<V>(active); ++splitting) {
    const PencilBlock<V> before(p, k);
    const DiagonalBlock<V> t = before.t;
    V x, y;
    if (splitting) {  // An eigenvector.
      const V discriminant = before.Discriminant(), half_gap = before.HalfGap();
      active = active & (discriminant >= V{}) & (before.s.c != V{});
      x = half_gap + NegatedWhere(half_gap < V{}, Sqrt(Abs(discriminant)));
      y = before.s.c * t.a;
    } else {  // The leading right singular vector of t.
      const V half_gap = (t.a * t.a - t.b * t.b - t.d * t.d) * Splat<V>(0.5), cross = t.a * t.b;
      const V far = Abs(half_gap) + Hypot(half_gap, cross);
      x = Select(half_gap < V{}, cross, far);
      y = Select(half_gap < V{}, far, cross);
    }
    p.RotateColumns(team, k, GivensAlong(active, x, y), k + 2, k + 2);
    // Of the vector's two images, the larger has the more accurate direction.
    const V in_s = (Abs(p.s(k, k)) + Abs(p.s(k + 1, k))) * InversePowerOfTwo(before.s_unit);
    const V in_t = (Abs(p.t(k, k)) + Abs(p.t(k + 1, k))) * InversePowerOfTwo(before.t_unit);
    const Mask<V> by_s = (splitting ? in_s : V{}) > in_t;
    const Givens<V> left = GivensAlong(active, Select(by_s, p.s(k, k), p.t(k, k)),
                                       Select(by_s, p.s(k + 1, k), p.t(k + 1, k)));
    p.RotateRows(team, k, left, k, k);
    if (team.Rank() == 0) {
      V& spare = splitting ? p.s(k + 1, k) : p.t(k, k + 1);
      spare = Select(active, V{}, spare);
      p.t(k + 1, k) = V{};
      V& least = p.t(k + 1, k + 1);
      least = Select(active & (Abs(least) <= t_noise), V{}, least);
    }
    team.Sync();
  }
}

// Leaves LAPACK's form: t has a real diagonal that is not negative, s has a 2 by 2 block only for
// conjugate eigenvalues, and there t is diagonal. Diagonal entries up to `t_noise` become zero.
template <class Team, class T>
JK_OUTLINE void StandardizePencil(const Team& team, const Pencil<T>& p, RealOf<T> t_noise) {
  using V = RealOf<T>;
  if constexpr (!kIsComplex<T>) {
    JK_ROLLED
    for (int k = 0; k + 1 < p.n; ++k) StandardizePencilBlock(team, p, k, t_noise);
  }
  team.Sync();
  ForEach(team, 0, p.n, [&](int j) JK_LAMBDA {
    const T entry = p.t(j, j);
    const V size = kIsComplex<T> ? Hypot(Re(entry), Im(entry)) : Abs1(entry);
    const T phase = Select(size <= t_noise, FromParts<T>(Splat<V>(1)),
                           FromParts<T>(Re(entry) / size, -Im(entry) / size));
    for (int i = 0; i < p.n; ++i) {
      p.s(i, j) = p.s(i, j) * phase;
      p.t(i, j) = p.t(i, j) * phase;
      if (p.has_z) p.z(i, j) = p.z(i, j) * phase;
    }
    p.t(j, j) = FromParts<T>(Select(size <= t_noise, V{}, size));
  });
}

// The eigenvalues alpha / beta of a standard form. Of a conjugate pair, the upper one is first.
template <class Team, class T, class V>
JK_OUTLINE void FindPencilEigenvalues(const Team& team, const Pencil<T>& p,
                                      Matrix<Complex<V>> alpha, Matrix<V> beta) {
  ForEach(team, 0, p.n, [&](int j) JK_LAMBDA {
    alpha[j] = AsComplex(p.s(j, j));
    beta[j] = Re(p.t(j, j));
  });
  if constexpr (!kIsComplex<T>) {
    ForEach(team, 0, p.n - 1, [&](int k) JK_LAMBDA {
      // Blocks overlap in a member that failed, and two threads must not write one eigenvalue.
      const Mask<V> pair = StartsBlock(p.s, p.n, k) & !StartsBlock(p.s, p.n, k - 1);
      if (!Any<V>(pair)) return;
      const PencilBlock<V> block(p, k);
      const V root = Sqrt(block.t.a * block.t.d), factor = block.s_unit / root;
      const Complex<V> upper{block.Mean() * factor, Sqrt(Abs(block.Discriminant())) * factor};
      for (int i = 0; i < 2; ++i) {
        alpha[k + i] = Select(pair, i ? Conj(upper) : upper, alpha[k + i]);
        beta[k + i] = Select(pair, root * block.t_unit, beta[k + i]);
      }
    });
  }
}

}  // namespace jaxkernels::inline JK_ISA
