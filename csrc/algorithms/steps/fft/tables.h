// What both platforms make their plans from.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "algorithms/core/config.h"
#include "algorithms/steps/fft/plan.h"

namespace jaxkernels::fft {

// exp(-2 pi i k / n). Reducing the angle in integers keeps every root accurate to the last place.
template <class Scalar, class Integer = int64_t>
JK_INLINE Factor<Scalar> Root(std::type_identity_t<Integer> k, std::type_identity_t<Integer> n) {
  k %= n;
  const Integer quarters = (8 * k + n) / (2 * n);
  const double rest = std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / n;
  Factor<Scalar> root{static_cast<Scalar>(std::cos(rest)), static_cast<Scalar>(-std::sin(rest))};
  for (Integer turn = 0; turn < quarters; ++turn) root = {root.im, -root.re};
  return root;
}

// In rising order, since the last stage has no twiddles. The last may be above kLargestRadix, and
// is then not always prime.
inline std::vector<int64_t> Radices(int64_t n) {
  std::vector<int64_t> radices;
  // Two fours beat an eight and a two.
  for (; n % 8 == 0 && (n % 16 != 0 || n % 32 == 0); n /= 8) radices.push_back(8);
  for (; n % 4 == 0; n /= 4) radices.push_back(4);
  for (int prime = 2; prime <= kLargestRadix && n > 1; ++prime) {
    for (; n % prime == 0; n /= prime) radices.push_back(prime);
  }
  if (n > 1) radices.push_back(n);
  std::sort(radices.begin(), radices.end());
  return radices;
}

}  // namespace jaxkernels::fft
