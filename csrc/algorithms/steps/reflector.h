// Householder reflectors, safe from overflow and underflow at any scale.
#pragma once

#include "algorithms/core/summation.h"
#include "algorithms/core/team.h"

namespace jaxkernels::inline JK_ISA {

// H = I - tau v v^H with v[0] = 1, such that H^H (head, tail) = (beta, 0). As in LAPACK, beta is
// real and opposite in sign to Re(head), unless the vector has that form already: then tau is 0.
template <class T>
struct Reflector {
  T tau;
  RealOf<T> beta;
  RealOf<T> scale;
  T factor;

  // The entry of v for an entry of the tail. The product of the two factors could be subnormal.
  JK_INLINE T VectorEntry(T entry) const { return entry * scale * factor; }
};

// The scale for a vector whose tail has `tail_max` as its largest AbsMax.
template <class T>
JK_INLINE RealOf<T> ReflectorScale(T head, RealOf<T> tail_max) {
  return UnitScale(Max(AbsMax(head), tail_max));
}

// `tail_squares` is the sum of AbsSquared(entry * ReflectorScale(head, tail_max)) over the tail.
template <class T>
JK_INLINE Reflector<T> ReflectorFromSums(T head, RealOf<T> tail_max, RealOf<T> tail_squares) {
  using V = RealOf<T>;
  const V power = PowerOfTwoBelow(Max(AbsMax(head), tail_max)), scale = InversePowerOfTwo(power);
  T scaled = head * scale;
  // The squares can underflow, and the maximum can miss a NaN.
  const Mask<V> identity = tail_max + tail_squares + Abs(Im(head)) == V{};
  const V norm = TimesSignOf(Sqrt(AbsSquared(scaled) + tail_squares), Re(head));
  T pivot = scaled + FromParts<T>(norm);
  T tau, factor;
  if constexpr (kIsComplex<T>) {
    tau = {pivot.re / norm, pivot.im / norm};
    factor = Conj(pivot) * (Splat<V>(1) / AbsSquared(pivot));
  } else {
    tau = pivot / norm;
    factor = Splat<V>(1) / pivot;
  }
  return {Select(identity, T{}, tau), Select(identity, Re(head), -norm * power), scale,
          Select(identity, T{}, factor)};
}

// The reflector for entries [first, end) of a vector. Overwrites the tail with that of v, and
// leaves the head, and the barrier after all this, to its caller.
template <class Team, class T, class Size, class InRuns = Fixed<false>>
JK_INLINE Reflector<T> MakeReflector(const Team& team, Matrix<T> x, int first, Size end,
                                     InRuns sum_in_runs = {}) {
  using V = RealOf<T>;
  T head = x[first];
  V tail_max{}, tail_squares[1] = {};
  Share(team, first + 1, end, [&](int i) JK_LAMBDA { tail_max = Max(tail_max, AbsMax(x[i])); });
  tail_max = team.Reduce(tail_max, Larger{});
  const V scale = ReflectorScale(head, tail_max);
  const auto add = [&](int i) JK_LAMBDA { tail_squares[0] += AbsSquared(x[i] * scale); };
  if (sum_in_runs) {
    SumInRuns(tail_squares, first + 1 + team.Rank(), end, team.Size(), add);
  } else {
    Share(team, first + 1, end, add);
  }
  Reflector<T> reflector = ReflectorFromSums(head, tail_max, team.Reduce(tail_squares[0], Plus{}));
  Share(team, first + 1, end, [&](int i) JK_LAMBDA { x[i] = reflector.VectorEntry(x[i]); });
  return reflector;
}

}  // namespace jaxkernels::inline JK_ISA
