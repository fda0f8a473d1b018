// One sweep of the QR iteration on a Hessenberg matrix in the working range. Each lane chases a
// bulge through its own unreduced block, in a sweep over the union of all. Elsewhere its reflectors
// have tau = 0, which can change only the sign of a zero.
#pragma once

#include "algorithms/core/quick_math.h"
#include "algorithms/steps/hessenberg.h"
#include "algorithms/steps/schur_block.h"

namespace jaxkernels::inline JK_ISA {

// The rows that a bulge spans: a real matrix takes two shifts at once, and a complex matrix one.
template <class T>
inline constexpr int kBulgeOrder = kIsComplex<T> ? 2 : 3;

// The Hermitian reflector I - tau v v^H, with v[0] = 1.
template <class T, int kOrder = kBulgeOrder<T>>
struct BulgeReflector {
  RealOf<T> tau;
  T v[kOrder];

  // Reflects one column or, with kRow, multiplies one row from the right.
  template <bool kRow>
  JK_INLINE void Reflect(T (&x)[kOrder]) const {
    T sum = x[0];
    For(1, Fixed<kOrder>{},
        [&](int i) JK_LAMBDA { sum = PlusProduct(sum, kRow ? v[i] : Conj(v[i]), x[i]); });
    x[0] = x[0] - sum * tau;
    For(1, Fixed<kOrder>{},
        [&](int i) JK_LAMBDA { x[i] = MinusProduct(x[i], (kRow ? Conj(v[i]) : v[i]) * tau, sum); });
  }

  // The same for the column or row of `a` that starts at (i, j).
  template <bool kRow>
  JK_INLINE void Apply(Matrix<T> a, int i, int j) const {
    const Matrix<T> line = a.From(i, j).TransposedIf(!kRow);
    T x[kOrder];
    For(0, Fixed<kOrder>{}, [&](int m) JK_LAMBDA { x[m] = line[m]; });
    Reflect<kRow>(x);
    For(0, Fixed<kOrder>{}, [&](int m) JK_LAMBDA { line[m] = x[m]; });
  }
};

// How much of a = z t z^H is kept up to date.
enum class SchurParts { kDiagonalBlocks, kForm, kFormAndVectors };

template <class T>
struct SchurFactors {
  Matrix<T> t, z;
  int n;
  SchurParts parts;
  // On Host, optional room for n reflectors. With it, the rows that a sweep has left behind take
  // all its reflectors in one pass, which is faster once the matrices outgrow the first cache.
  BulgeReflector<T>* log = nullptr;
};

namespace francis {

// Rows [first, last] of each lane's lowest block that still needs sweeps, and its trailing corner.
// A lane that has none has first > last = 0.
template <class T>
struct Window {
  LaneIndex<RealOf<T>> first, last;
  DiagonalBlock<T> corner;
};

// The first column of the shift polynomial of the block that starts at h(0, 0), of size about 1.
template <class V>
JK_INLINE void StartBulge(Matrix<V> h, ShiftPair<V> shift, V (&x)[3]) {
  const V gap = h(0, 0) - shift.re, sub = h(1, 0);
  x[0] = gap * gap + (h(0, 1) * sub + shift.im_squared);
  x[1] = sub * (gap + (h(1, 1) - shift.re));
  x[2] = sub * h(2, 1);
  const V scale = UnitScale(Max(Abs(x[0]), Max(Abs(x[1]), Abs(x[2]))));
  For(0, Fixed<3>{}, [&](int i) JK_LAMBDA { x[i] *= scale; });
}

template <class V>
JK_INLINE void StartBulge(Matrix<Complex<V>> h, Complex<V> shift, Complex<V> (&x)[2]) {
  x[0] = h(0, 0) - shift;
  const V scale = UnitScale(Max(AbsMax(x[0]), AbsMax(h(1, 0))));
  x[0] = x[0] * scale;
  x[1] = h(1, 0) * scale;
}

// The reflector that takes x to a multiple of its first axis, which replaces x[0]. It is the
// identity where the lane is not `active` or x is negligible.
template <int kOrder, class T>
JK_INLINE BulgeReflector<T, kOrder> MakeBulgeReflector(T* x, Mask<RealOf<T>> active) {
  using V = RealOf<T>;
  const V least = AbsSquared(NegligibleEntry<V>()), one = Splat<V>(1);
  V squares = AbsSquared(x[0]), head;
  T phase;
  if constexpr (kIsComplex<T>) {
    const Mask<V> vanishes = squares < least;
    head = Select(vanishes, V{}, QuickRoot(squares));
    squares = Select(vanishes, V{}, squares);
    phase = Select(vanishes, T{one, V{}},
                   T{QuickQuotient(x[0].re, head), QuickQuotient(x[0].im, head)});
  } else {
    head = Abs(x[0]);
    phase = NegatedWhere(x[0] < V{}, one);
  }
  For(1, Fixed<kOrder>{}, [&](int i) JK_LAMBDA { squares += AbsSquared(x[i]); });
  active = active & (squares >= least);
  const V norm = QuickRoot(squares), pivot = head + norm;
  BulgeReflector<T, kOrder> reflector;
  reflector.v[0] = FromParts<T>(one);
  V tail{};
  For(1, Fixed<kOrder>{}, [&](int i) JK_LAMBDA {
    T turned = x[i] * Conj(phase);
    T entry = FromParts<T>(QuickQuotient(Re(turned), pivot), QuickQuotient(Im(turned), pivot));
    reflector.v[i] = Select(active, entry, T{});
    tail += AbsSquared(reflector.v[i]);
  });
  // Taken from the rounded v, tau keeps the reflector closer to unitary than pivot / norm would.
  reflector.tau = Select(active, RoundedReciprocal(Splat<V>(0.5) + Splat<V>(0.5) * tail), V{});
  x[0] = Select(active, -phase * norm, x[0]);
  return reflector;
}

// Multiplies the first `rows` rows of `a` by the logged reflectors of columns [first, stop).
template <class T>
JK_OUTLINE void ReplayOnRows(Matrix<T> a, int rows, const BulgeReflector<T>* log, int first,
                             int stop) {
  constexpr int kCarried = kBulgeOrder<T> - 1;
  ShareBlocksOfRows(SerialTeam{}, rows, [&](int top, auto count) JK_LAMBDA {
    const Matrix<T> block = a.From(top, 0);
    T x[count.value][kCarried + 1];
    For(0, count, [&](int i) JK_LAMBDA {
      For(0, Fixed<kCarried>{}, [&](int j) JK_LAMBDA { x[i][j] = block(i, first + j); });
    });
    for (int k = first; k < stop; ++k) {
      BulgeReflector<T> reflector;
      reflector.tau = log[k].tau;
      For(1, Fixed<kCarried + 1>{}, [&](int j) JK_LAMBDA { reflector.v[j] = log[k].v[j]; });
      For(0, count, [&](int i) JK_LAMBDA {
        x[i][kCarried] = block(i, k + kCarried);
        reflector.template Reflect<true>(x[i]);
        block(i, k) = x[i][0];
        For(0, Fixed<kCarried>{}, [&](int j) JK_LAMBDA { x[i][j] = x[i][j + 1]; });
      });
    }
    For(0, count, [&](int i) JK_LAMBDA {
      For(0, Fixed<kCarried>{}, [&](int j) JK_LAMBDA { block(i, stop + j) = x[i][j]; });
    });
  });
}

// One sweep over rows [first, last], which hold every lane's window. Which code updates an entry
// depends on its position alone, so that a lane's roundings do not depend on its neighbours.
template <class Team, class T>
JK_INLINE void ChaseBulges(const Team& team, SchurFactors<T> factors, Window<T> window, int first,
                           int last) {
  using V = RealOf<T>;
  using Row = LaneIndex<V>;
  constexpr int kBulge = kBulgeOrder<T>;
  const Matrix<T> h{factors.t.data, factors.t.row_stride}, z = factors.z;
  BulgeReflector<T>* const log = kOnGpu ? nullptr : factors.log;
  const int n = factors.n, vector_rows = factors.parts == SchurParts::kFormAndVectors ? n : 0;
  const bool whole = factors.parts != SchurParts::kDiagonalBlocks;
  const int top = whole ? 0 : first - first % kRowsInBlock, right = whole ? n : last + 1;
  auto shift = ShiftOfBlock(window.corner);
  Row row = Splat<Row>(first);
  const auto step = [&](int k, auto order) JK_LAMBDA {
    constexpr int kOrder = order.value;
    T x[kOrder] = {};
    if (k > first) For(0, order, [&](int i) JK_LAMBDA { x[i] = h(k + i, k - 1); });
    const Mask<V> starts = row == window.first;
    if constexpr (kOrder == kBulge) {
      if (Any<V>(starts)) {
        T fresh[kBulge];
        StartBulge(h.From(k, k), shift, fresh);
        For(0, order, [&](int i) JK_LAMBDA { x[i] = Select(starts, fresh[i], x[i]); });
        team.Sync();
      }
    }
    auto reflector = MakeBulgeReflector<kOrder>(x, (window.first <= row) & (row < window.last));
    const bool logged = kOrder == kBulge && log;
    if constexpr (kOrder == kBulge) {
      if (logged) log[k] = reflector;
    }
    Share(team, k, right, [&](int j) JK_LAMBDA { reflector.template Apply<false>(h, k, j); });
    ShareFromLast(team, 0, logged ? 0 : vector_rows,
                  [&](int i) JK_LAMBDA { reflector.template Apply<true>(z, i, k); });
    team.Sync();
    if (k > first && team.Rank() == team.Size() - 1) {
      h(k, k - 1) = Select(starts, T{}, x[0]);
      For(1, order, [&](int i) JK_LAMBDA { h(k + i, k - 1) = T{}; });
    }
    ForEach(team, logged ? k - k % kRowsInBlock : top, Min(k + kBulge, last) + 1,
            [&](int i) JK_LAMBDA { reflector.template Apply<true>(h, i, k); });
    row += Splat<Row>(1);
  };
  const int stop = Min(last, n + 1 - kBulge);
  JK_ROLLED
  for (int k = first; k < stop; ++k) step(k, Fixed<kBulge>{});
  if (log) {
    for (int i = top; i + kRowsInBlock < stop; i += kRowsInBlock) {
      ReplayOnRows(h.From(i, 0), kRowsInBlock, log, Max(first, i + kRowsInBlock), stop);
    }
    ReplayOnRows(z, vector_rows, log, first, stop);
  }
  if constexpr (kBulge == 3) {
    if (last == n - 1) step(n - 2, Fixed<2>{});
  }
}

}  // namespace francis
}  // namespace jaxkernels::inline JK_ISA
