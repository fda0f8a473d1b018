// The product of LU's pivots, with the exponent kept apart so that no partial product overflows.
#pragma once

#include "algorithms/core/matrix.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class Determinant {
  using V = RealOf<T>;
  using L = Limits<ScalarOf<T>>;

 public:
  JK_INLINE Determinant() : fraction_(FromParts<T>(Splat<V>(1))), exponent_{} {}

  JK_INLINE void Include(T pivot, Mask<V> exchanged) {
    fraction_ = Normalized(fraction_ * Normalized(Select(exchanged, -pivot, pivot)));
  }

  JK_INLINE void Include(const Determinant& other) {
    exponent_ += other.exponent_;
    fraction_ = Normalized(fraction_ * other.fraction_);
  }

  JK_INLINE T Value() const {
    // Two normal powers of two reach past both ends of the range.
    const V limit = Splat<V>(L::kExponentBias - 1);
    const V first = Min(Max(exponent_, -limit), limit);
    const V second = Min(Max(exponent_ - first, -limit), limit);
    return fraction_ * PowerOfTwo(first) * PowerOfTwo(second);
  }

  // Zero for a singular matrix.
  JK_INLINE T Sign() const {
    const V modulus = Modulus();
    if constexpr (kIsComplex<T>) {
      return Select(modulus == V{}, T{}, fraction_ * (Splat<V>(1) / modulus));
    } else {
      const V one = Splat<V>(1);
      return Select(modulus > V{}, Select(fraction_ < V{}, -one, one), modulus);
    }
  }

  JK_INLINE V LogAbs() const {
    const V modulus = Modulus(), one = Splat<V>(1);
    // x = modulus / 2^shift lies within a factor of sqrt(2) of 1.
    const V power = PowerOfTwoBelow(modulus * Splat<V>(1.4142135623730951));
    const V x = modulus * InversePowerOfTwo(power);
    // log x = 2 atanh(s) with |s| < 0.172, so each term gains five bits.
    const V s = (x - one) / (x + one), s2 = s * s;
    constexpr int kTerms = L::kFractionBits / 5 + 1;
    V series{};
    For(0, Fixed<kTerms>{},
        [&](int i) JK_LAMBDA { series = series * s2 + Splat<V>(2.0 / (2 * (kTerms - i) - 1)); });
    const V log = s * series + (exponent_ + Log2OfPower(power)) * Splat<V>(0.6931471805599453);
    return Select(modulus == V{}, -Infinity<V>(), Select(modulus < Infinity<V>(), log, modulus));
  }

 private:
  JK_INLINE T Normalized(T x) {
    const V power = PowerOfTwoBelow(AbsMax(x));
    exponent_ += Log2OfPower(power);
    return x * InversePowerOfTwo(power);
  }

  JK_INLINE V Modulus() const {
    return kIsComplex<T> ? Sqrt(AbsSquared(fraction_)) : AbsMax(fraction_);
  }

  T fraction_;
  V exponent_;
};

// `pivots` holds lanes of row numbers or plain integers.
template <class T, class Row, class Size>
JK_INLINE Determinant<T> DeterminantOfLu(Matrix<T> lu, const Row* pivots, Size n) {
  Determinant<T> determinant;
  For(0, n, [&](int i) JK_LAMBDA {
    if constexpr (std::is_integral_v<Row>) {
      determinant.Include(lu(i, i), pivots[i] != i);
    } else {
      determinant.Include(lu(i, i), pivots[i] != Splat<Row>(i));
    }
  });
  return determinant;
}

}  // namespace jaxkernels::inline JK_ISA
