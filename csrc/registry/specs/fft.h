// Discrete Fourier transforms over three axes; an axis of length 1 costs nothing. The exponent is
// negative unless `inverse`, and the sums are multiplied by `scale` and by nothing else.
#pragma once

#include "algorithms/steps/fft/plan.h"
#include "registry/target.h"

namespace jaxkernels {

inline constexpr char kFftAttributes[] = "inverse:bool, scale:float64";

inline void CheckHalfSpectrum(const Call& call) {
  Require(call.Size('h') == call.Size('n') / 2 + 1, "the half spectrum must have h = n / 2 + 1");
}

inline constexpr Spec kFft{"jaxkernels_fft", "x:(l,m,n) -> y:(l,m,n)", kFftAttributes, nullptr,
                           "complex64,complex128"};

// The first h entries along the last axis. The others are their conjugates.
inline constexpr Spec kRfft{"jaxkernels_rfft", "x:(l,m,n) -> y:complex(l,m,h)", kFftAttributes,
                            CheckHalfSpectrum, "float32,float64"};

// Transforms the last axis last, and there ignores the imaginary parts at 0 and at n / 2.
inline constexpr Spec kIrfft{"jaxkernels_irfft", "x:(l,m,h) -> y:real(l,m,n)", kFftAttributes,
                             CheckHalfSpectrum, "complex64,complex128"};

// Transforms each column by cosines or sines, with `scale` as the weight of every term. The
// entries that SciPy's `orthogonalize` singles out are also multiplied by `input_ends` before, and
// by `output_ends` after.
inline constexpr Spec kDct{
    "jaxkernels_dct", "x:(n,w) -> y:(n,w)",
    "type:int64, sine:bool, scale:float64, input_ends:float64, output_ends:float64",
    [](const Call& call) {
      const int64_t type = call.Find("type").integer;
      Require(type >= 1 && type <= 4, "type must be 1, 2, 3 or 4");
      Require(type != 1 || call.Flag("sine") || call.Size('n') != 1,
              "the cosine transform of type 1 needs at least two points");
    }};

template <class Scalar>
fft::Cosines<Scalar> CosinesOf(const Call& call) {
  const auto weight = [&](const char* name) { return static_cast<Scalar>(call.Find(name).real); };
  return {call.Size('n'),       static_cast<int>(call.Find("type").integer),
          call.Flag("sine"),    weight("scale"),
          weight("input_ends"), weight("output_ends")};
}

// The parts of a complex column are two real ones.
inline int64_t RealColumns(const Call& call) {
  return int64_t{call.Size('w')} * (IsComplex(call.dtype) ? 2 : 1);
}

}  // namespace jaxkernels
