// The QR iteration on a Hessenberg matrix in the working range: double shifts if it is real, single
// ones if complex. Each lane chases a bulge through its own unreduced block, in a sweep over the
// union of all. Elsewhere its reflectors have tau = 0, which can change only the sign of a zero.
#pragma once

#include "algorithms/hessenberg.h"
#include "algorithms/refined_shift.h"

namespace jaxkernels::inline JK_ISA {

// The rows that a bulge spans.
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

  // The same for the first `count` columns or rows of `a`.
  template <bool kRows>
  JK_INLINE void Apply(Matrix<T> a, int count) const {
    a = a.TransposedIf(kRows);
    for (int j = 0; j < count; ++j) {
      T x[kOrder];
      For(0, Fixed<kOrder>{}, [&](int i) JK_LAMBDA { x[i] = a(i, j); });
      Reflect<kRows>(x);
      For(0, Fixed<kOrder>{}, [&](int i) JK_LAMBDA { a(i, j) = x[i]; });
    }
  }
};

// How much of a = z t z^H is kept up to date.
enum class SchurParts { kDiagonalBlocks, kForm, kFormAndVectors };

template <class T>
struct SchurFactors {
  Matrix<T> t, z;
  int n;
  SchurParts parts;
  // Optional room for n reflectors. With it, the rows that a sweep has left behind take all its
  // reflectors in one pass, which is faster once the matrices outgrow the first-level cache.
  BulgeReflector<T>* log = nullptr;
};

namespace francis {

// Counted in sweeps since a lane last finished an eigenvalue.
inline constexpr int kSweepsBeforeExceptional = 10;
inline constexpr int kMostSweeps = 300;

// Rows [first, last] of each lane's lowest block that still needs sweeps, and its trailing corner.
// A lane that has none has first > last = 0.
template <class T>
struct Window {
  RealOf<T> first, last;
  DiagonalBlock<T> corner;
};

// Sets negligible subdiagonal entries in rows up to `last` to zero, and finds what remains.
template <class T>
JK_INLINE Window<T> Deflate(Matrix<T> h, int last) {
  using V = RealOf<T>;
  const V one = Splat<V>(1), least_span = Splat<V>(kIsComplex<T> ? 1 : 2);
  Window<T> window{Splat<V>(last + 1), V{}, {}};
  V start{}, row{};
  for (int k = 1; k <= last; ++k) {
    row += one;
    DiagonalBlock<T> block = DiagonalBlockAt(h, k - 1);
    const Mask<V> splits = BlockDeflates(block);
    h(k, k - 1) = Select(splits, T{}, block.c);
    start = Select(splits, row, start);
    const Mask<V> open = row - start >= least_span;
    DiagonalBlock<T>& corner = window.corner;
    window.first = Select(open, start, window.first);
    window.last = Select(open, row, window.last);
    corner = {Select(open, block.a, corner.a), Select(open, block.b, corner.b),
              Select(open, block.c, corner.c), Select(open, block.d, corner.d)};
  }
  return window;
}

// For lanes that have made no progress for a while. Drops subdiagonal entries that are negligible
// beside the whole window, clears the lanes that are `abandoned`, and replaces the corner
// by one whose shifts break the symmetry of matrices such as the cyclic shift.
template <class T>
JK_OUTLINE void BreakStall(Matrix<T> h, int last, Window<T>& window, Mask<RealOf<T>> stalled,
                           Mask<RealOf<T>> abandoned, RealOf<T> sweeps) {
  using V = RealOf<T>;
  const auto inside = [&](int k) JK_LAMBDA {
    return stalled & (window.first < Splat<V>(k)) & (Splat<V>(k) <= window.last);
  };
  V largest{}, reach{};
  for (int k = 1; k <= last; ++k) {
    const V sub = Abs1(h(k, k - 1)), diagonal = Max(Abs1(h(k - 1, k - 1)), Abs1(h(k, k)));
    largest = Select(inside(k), Max(largest, Max(sub, diagonal)), largest);
    reach += Select(inside(k) & (Splat<V>(k + 1) >= window.last), sub, V{});
  }
  // Just above NegligibleEntry, the bulge is cut short too often for the shifts to work.
  const V negligible =
      Max(largest * StalledTolerance(sweeps), NegligibleEntry<V>() * sweeps * sweeps);
  for (int k = 1; k <= last; ++k) {
    h(k, k - 1) = Select(inside(k) & (Abs1(h(k, k - 1)) <= negligible), T{}, h(k, k - 1));
  }
  for (int i = 0; i <= last && Any<V>(abandoned); ++i) {
    for (int j = 0; j <= last; ++j) h(i, j) = Select(abandoned, T{}, h(i, j));
  }
  // A point at distance `reach` from d, in a direction that differs each time.
  const V slope = sweeps * Splat<V>(0.037), radius = reach / (Splat<V>(1) + slope * slope);
  DiagonalBlock<T>& corner = window.corner;
  T centre = corner.d + FromParts<T>(radius * (Splat<V>(1) - slope * slope));
  T across = FromParts<T>(radius * (slope + slope));
  corner = {Select(stalled, centre, corner.a), Select(stalled, -across, corner.b),
            Select(stalled, across, corner.c), Select(stalled, centre, corner.d)};
}

// Replaces the corner of the `slow` lanes by one that has their RefinedShift.
template <class V>
JK_OUTLINE void RefineCorner(Matrix<V> h, int last, Window<V>& window, Mask<V> slow, V sweeps) {
  slow = slow & (window.last - window.first >= Splat<V>(3));
  for (int k = 3; k <= last; ++k) {
    const Mask<V> here = slow & (window.last == Splat<V>(k));
    if (!Any<V>(here)) continue;
    const ShiftPair<V> shift = RefinedShift(TrailingBlocksAt(h, k), sweeps);
    DiagonalBlock<V>& corner = window.corner;
    corner = {Select(here, shift.re, corner.a), Select(here, -shift.im_squared, corner.b),
              Select(here, Splat<V>(1), corner.c), Select(here, shift.re, corner.d)};
  }
}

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
    squares = Select(vanishes, V{}, squares);
    head = Sqrt(squares);
    phase = Select(vanishes, T{one, V{}}, T{x[0].re / head, x[0].im / head});
  } else {
    head = Abs(x[0]);
    phase = NegatedWhere(x[0] < V{}, one);
  }
  For(1, Fixed<kOrder>{}, [&](int i) JK_LAMBDA { squares += AbsSquared(x[i]); });
  active = active & (squares >= least);
  const V norm = Sqrt(squares), pivot = head + norm;
  BulgeReflector<T, kOrder> reflector;
  reflector.v[0] = FromParts<T>(one);
  V tail{};
  For(1, Fixed<kOrder>{}, [&](int i) JK_LAMBDA {
    T turned = x[i] * Conj(phase);
    reflector.v[i] = Select(active, FromParts<T>(Re(turned) / pivot, Im(turned) / pivot), T{});
    tail += AbsSquared(reflector.v[i]);
  });
  // Taken from the rounded v, tau keeps the reflector closer to unitary than pivot / norm would.
  reflector.tau = Select(active, (one + one) / (one + tail), V{});
  x[0] = Select(active, -phase * norm, x[0]);
  return reflector;
}

// Multiplies the first `rows` rows of `a` by the logged reflectors of columns [first, stop).
template <class T>
JK_OUTLINE void ReplayOnRows(Matrix<T> a, int rows, const BulgeReflector<T>* log, int first,
                             int stop) {
  constexpr int kCarried = kBulgeOrder<T> - 1;
  ForBlocksOfRows(rows, [&](int top, auto count) JK_LAMBDA {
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
template <class T>
JK_INLINE void ChaseBulges(SchurFactors<T> factors, Window<T> window, int first, int last) {
  using V = RealOf<T>;
  constexpr int kBulge = kBulgeOrder<T>;
  const Matrix<T> h{factors.t.data, factors.t.row_stride};
  const int n = factors.n;
  const bool whole = factors.parts != SchurParts::kDiagonalBlocks;
  const bool with_vectors = factors.parts == SchurParts::kFormAndVectors;
  const int top = whole ? 0 : first - first % kRowsInBlock, right = whole ? n : last + 1;
  auto shift = ShiftOfBlock(window.corner);
  V row = Splat<V>(first);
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
      }
    }
    auto reflector = MakeBulgeReflector<kOrder>(x, (window.first <= row) & (row < window.last));
    if (k > first) {
      h(k, k - 1) = Select(starts, T{}, x[0]);
      For(1, order, [&](int i) JK_LAMBDA { h(k + i, k - 1) = T{}; });
    }
    const bool logged = kOrder == kBulge && factors.log;
    if constexpr (kOrder == kBulge) {
      if (logged) factors.log[k] = reflector;
    }
    const int from = logged ? k - k % kRowsInBlock : top;
    reflector.template Apply<false>(h.From(k, k), right - k);
    reflector.template Apply<true>(h.From(from, k), Min(k + kBulge, last) + 1 - from);
    if (with_vectors && !logged) reflector.template Apply<true>(factors.z.From(0, k), n);
    row += Splat<V>(1);
  };
  const int stop = Min(last, n + 1 - kBulge);
  for (int k = first; k < stop; ++k) step(k, Fixed<kBulge>{});
  if (factors.log) {
    for (int i = top; i + kRowsInBlock < stop; i += kRowsInBlock) {
      ReplayOnRows(h.From(i, 0), kRowsInBlock, factors.log, Max(first, i + kRowsInBlock), stop);
    }
    if (with_vectors) ReplayOnRows(factors.z, n, factors.log, first, stop);
  }
  if constexpr (kBulge == 3) {
    if (last == n - 1) step(n - 2, Fixed<2>{});
  }
}

// Splits the 2 by 2 blocks that have real eigenvalues, and puts the others in standard form.
template <class V>
JK_OUTLINE void StandardizeBlocks(SchurFactors<V> factors) {
  const Matrix<V> t = factors.t, z = factors.z;
  for (int k = 0; k + 1 < factors.n; ++k) {
    if (!Any<V>(t(k + 1, k) != V{})) continue;
    DiagonalBlock<V> block = DiagonalBlockAt(t, k);
    Rotation<V> rotation = StandardizeBlock(block);
    t(k, k) = block.a;
    t(k, k + 1) = block.b;
    t(k + 1, k) = block.c;
    t(k + 1, k + 1) = block.d;
    if (factors.parts == SchurParts::kDiagonalBlocks) continue;
    for (int j = k + 2; j < factors.n; ++j) rotation.Apply(t(k, j), t(k + 1, j));
    for (int i = 0; i < k; ++i) rotation.Apply(t(i, k), t(i, k + 1));
    if (factors.parts == SchurParts::kForm) continue;
    for (int i = 0; i < factors.n; ++i) rotation.Apply(z(i, k), z(i, k + 1));
  }
}

}  // namespace francis

// Takes t, with contiguous rows, from Hessenberg to Schur form. Returns the lanes that did not
// converge, which are left triangular but meaningless.
template <class T>
JK_OUTLINE Mask<RealOf<T>> IterateToSchurForm(SchurFactors<T> factors) {
  using V = RealOf<T>;
  const Matrix<T> h{factors.t.data, factors.t.row_stride};
  const V one = Splat<V>(1), patience = Splat<V>(francis::kSweepsBeforeExceptional);
  Mask<V> unconverged = one == V{};
  V previous_last{}, sweeps{}, next_exceptional{};
  for (int last = factors.n - 1;;) {
    francis::Window<T> window = francis::Deflate(h, last);
    const Mask<V> open = window.last > V{};
    if (!Any<V>(open)) break;
    while (!Any<V>(window.last == Splat<V>(last))) --last;
    int first = 0;
    while (!Any<V>(window.first == Splat<V>(first))) ++first;

    const Mask<V> same = window.last == previous_last;
    previous_last = window.last;
    sweeps = Select(same, sweeps + one, V{});
    next_exceptional = Select(same, next_exceptional, patience);
    const Mask<V> stalled = open & (sweeps == next_exceptional);
    if (const Mask<V> slow = open & (sweeps >= patience); Any<V>(slow)) {
      next_exceptional += Select(stalled, patience, V{});
      unconverged = unconverged | (stalled & (sweeps >= Splat<V>(francis::kMostSweeps)));
      francis::Window<T> changed = window;  // A copy, so that `window` can stay in registers.
      if (Any<V>(stalled)) francis::BreakStall(h, last, changed, stalled, unconverged, sweeps);
      if constexpr (!kIsComplex<T>)
        francis::RefineCorner(h, last, changed, slow & !stalled, sweeps);
      window.corner = changed.corner;
    }
    francis::ChaseBulges(factors, window, first, last);
  }
  if constexpr (!kIsComplex<T>) francis::StandardizeBlocks(factors);
  return unconverged;
}

}  // namespace jaxkernels::inline JK_ISA
