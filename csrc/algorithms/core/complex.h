// Complex numbers over a lane type, and functions that treat real and complex elements alike.
#pragma once

#include "algorithms/core/lane.h"
#include "algorithms/core/quick_math.h"

namespace jaxkernels::inline JK_ISA {

// Over float or double this has the layout of XLA's complex types.
template <class V>
struct alignas(sizeof(V) <= 8 ? 2 * sizeof(V) : sizeof(V)) Complex {
  V re, im;
};

template <class T>
struct ElementTraits {
  using Real = T;
};
template <class V>
struct ElementTraits<Complex<V>> {
  using Real = V;
};

// For T a lane type or Complex of one: its real lane type and its precision.
template <class T>
using RealOf = typename ElementTraits<T>::Real;
template <class T>
using ScalarOf = LaneScalar<RealOf<T>>;
template <class T>
inline constexpr bool kIsComplex = !std::is_same_v<T, RealOf<T>>;
template <class T>
inline constexpr int kWidthOf = LaneOps<RealOf<T>>::kWidth;

// The operands may differ in width: a scalar matrix can act on lanes of right-hand sides.
template <class A, class B>
JK_INLINE auto operator*(Complex<A> a, Complex<B> b) {
  return Complex<decltype(a.re * b.re)>{a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
template <class V, class R>
JK_INLINE Complex<V> operator*(Complex<V> a, R b) {
  return {a.re * b, a.im * b};
}
template <class V>
JK_INLINE Complex<V> operator+(Complex<V> a, Complex<V> b) {
  return {a.re + b.re, a.im + b.im};
}
template <class V>
JK_INLINE Complex<V> operator-(Complex<V> a, Complex<V> b) {
  return {a.re - b.re, a.im - b.im};
}
template <class V>
JK_INLINE Complex<V> operator-(Complex<V> a) {
  return {-a.re, -a.im};
}

template <class M, class V>
JK_INLINE Complex<V> Select(M mask, Complex<V> yes, Complex<V> no) {
  return {mask ? yes.re : no.re, mask ? yes.im : no.im};
}

template <class M, class T>
JK_INLINE void SwapWhere(M mask, T& x, T& y) {
  T first = Select(mask, y, x);
  y = Select(mask, x, y);
  x = first;
}

template <class T>
JK_INLINE RealOf<T> Re(T x) {
  if constexpr (kIsComplex<T>) {
    return x.re;
  } else {
    return x;
  }
}

template <class T>
JK_INLINE RealOf<T> Im([[maybe_unused]] T x) {
  if constexpr (kIsComplex<T>) {
    return x.im;
  } else {
    return T{};
  }
}

// A real T drops `im`.
template <class T>
JK_INLINE T FromParts(RealOf<T> re, [[maybe_unused]] RealOf<T> im = RealOf<T>{}) {
  if constexpr (kIsComplex<T>) {
    return {re, im};
  } else {
    return re;
  }
}

template <class T>
JK_INLINE Complex<RealOf<T>> AsComplex(T x) {
  return {Re(x), Im(x)};
}

template <class T>
JK_INLINE T Conj(T x) {
  return FromParts<T>(Re(x), -Im(x));
}

template <class T>
JK_INLINE T AllNaN() {
  return FromParts<T>(NotANumber<RealOf<T>>(), NotANumber<RealOf<T>>());
}

// c - a b, in an order that contracts to fused multiply-adds.
template <class T, class A, class B>
JK_INLINE T MinusProduct(T c, A a, B b) {
  if constexpr (kIsComplex<T>) {
    return {c.re - a.re * b.re + a.im * b.im, c.im - a.re * b.im - a.im * b.re};
  } else {
    return c - a * b;
  }
}

// c + a b, in an order that contracts to fused multiply-adds.
template <class T>
JK_INLINE T PlusProduct(T c, T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {c.re + a.re * b.re - a.im * b.im, c.im + a.re * b.im + a.im * b.re};
  } else {
    return c + a * b;
  }
}

// |re| + |im|: LAPACK's measure of a pivot.
template <class T>
JK_INLINE RealOf<T> Abs1(T x) {
  if constexpr (kIsComplex<T>) {
    return Abs(x.re) + Abs(x.im);
  } else {
    return Abs(x);
  }
}

// max(|re|, |im|), which cannot overflow.
template <class T>
JK_INLINE RealOf<T> AbsMax(T x) {
  if constexpr (kIsComplex<T>) {
    return Max(Abs(x.re), Abs(x.im));
  } else {
    return Abs(x);
  }
}

template <class T>
JK_INLINE RealOf<T> AbsSquared(T x) {
  if constexpr (kIsComplex<T>) {
    return x.re * x.re + x.im * x.im;
  } else {
    return x * x;
  }
}

// Zero if x is finite and NaN if not, so a sum of these tests many values at once.
template <class T>
JK_INLINE RealOf<T> ZeroIfFinite(T x) {
  if constexpr (kIsComplex<T>) {
    return x.re * RealOf<T>{} + x.im * RealOf<T>{};
  } else {
    return x * T{};
  }
}

// Divides many numbers by one. A reciprocal would not do: that of a number near the largest float
// is subnormal, and x * (1 / x) need not be 1, which would hide an exactly singular matrix.
template <class T>
class Divisor {
 public:
  JK_INLINE explicit Divisor(T value) : value_(value) {}
  template <class X>
  JK_INLINE X Divide(X x) const {
    if constexpr (kOnGpu && std::is_same_v<X, T>) {
      return Quotient(x, value_);
    } else {
      return x / value_;
    }
  }

 private:
  T value_;
};

template <class V>
class Divisor<Complex<V>> {
 public:
  JK_INLINE explicit Divisor(Complex<V> value)
      : scale_(InversePowerOfTwo(PowerOfTwoBelow(AbsMax(value)))) {
    const Complex<V> scaled = value * scale_;
    const V squared = AbsSquared(scaled);
    inverse_ = {scaled.re / squared, -scaled.im / squared};
  }
  template <class X>
  JK_INLINE X Divide(X x) const {
    return x * scale_ * inverse_;
  }

 private:
  V scale_;
  Complex<V> inverse_;
};

}  // namespace jaxkernels::inline JK_ISA
