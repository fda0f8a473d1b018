// The tables for a Fourier transform of one length. Every instruction set reads the same ones.
#pragma once

#include <cstdint>
#include <vector>

namespace jaxkernels::fft {

// Radices up to the first have unrolled butterflies; primes up to the second share a looped one.
inline constexpr int kLargestUnrolledRadix = 8;
inline constexpr int kLargestRadix = 127;

// What a plan transforms. Each has the tables of the one before, and more.
enum class Signal { kComplex, kReal, kCosine };

// A complex constant, the same for every lane.
template <class Scalar>
struct alignas(2 * sizeof(Scalar)) Factor {
  Scalar re, im;
};

// A cosine or sine transform of n reals, with the attributes of jaxkernels_dct.
template <class Scalar>
struct Cosines {
  int n, type;
  bool sine;
  Scalar scale, input_ends, output_ends;

  // The reals of the Fourier transform that computes it.
  int64_t Points() const { return type == 1 ? 2 * (int64_t{n} + (sine ? 1 : -1)) : n; }
};

// Splits blocks of radix * stride entries into `radix` blocks of `stride`.
template <class Scalar>
struct Stage {
  int radix;
  int64_t stride;
  // Row j - 1, column r - 1: exp(-2 pi i j r / (radix * stride)), for j < stride and r < radix.
  std::vector<Factor<Scalar>> twiddles;
  // For an odd radix, row k - 1, column r - 1: exp(-2 pi i k r / radix), for k, r <= radix / 2.
  std::vector<Factor<Scalar>> roots;
};

// Transforms blocks whose length no radix divides, as a cyclic convolution of a better length.
template <class Scalar>
struct Convolution {
  int64_t block = 1;  // 1 if the plan needs no convolution.
  int64_t length = 0;
  std::vector<Stage<Scalar>> stages;
  // The transform of the fixed sequence, divided by `length`, in the order that the stages leave.
  std::vector<Factor<Scalar>> filter;
  // One of these chooses the method. Rader's: the powers of a generator, modulo `block`.
  std::vector<int64_t> powers;
  // Bluestein's: exp(-pi i j^2 / block).
  std::vector<Factor<Scalar>> chirp;
};

template <class Scalar>
struct Plan {
  int64_t length;  // Of the complex transform: half that of a real one, if that is even.
  std::vector<Stage<Scalar>> stages;
  Convolution<Scalar> convolution;  // Follows the stages.
  // Where each frequency is left. Entry `length` is `length`: a spare place for a half spectrum.
  std::vector<int64_t> positions;
  // For a real transform of even length: i exp(-pi i k / length), for k <= length / 2.
  std::vector<Factor<Scalar>> folds;
  // For a cosine transform of n reals: exp(-pi i k / (4 n)), for k < 2 n.
  std::vector<Factor<Scalar>> turns;

  double cost;  // Roughly, in processor cycles.
};

}  // namespace jaxkernels::fft
