// Choosing the radices for a length, and filling in the tables.
#include <algorithm>
#include <limits>

#include "algorithms/steps/fft/stages.h"
#include "algorithms/steps/fft/tables.h"
#include "host/fft.h"

namespace jaxkernels::fft {
namespace {

// Costs are processor cycles for a vector, fitted to timings on an AMD Zen 3.
double CostOfRadix(int64_t radix) {
  if (radix > kLargestRadix) return std::numeric_limits<double>::infinity();
  if (radix > kLargestUnrolledRadix) return 5 + 0.65 * radix;
  return 2 + (radix % 2 ? 0.45 : 0.3) * radix;
}

double CostOfStages(int64_t n) {
  double each = 0;
  for (const int64_t radix : Radices(n)) each += CostOfRadix(radix);
  return each * n;
}

double CostOfConvolution(int64_t block, int64_t length) {
  return 60 + 2 * CostOfStages(length) + 4.0 * length + 3.0 * block;
}

// The cheapest length with no prime factor above 5 that holds the convolution. The chirp is even,
// so its two ends may share an entry.
int64_t PaddedLength(int64_t n) {
  const int64_t least = 2 * n - 2;
  int64_t best = 0;
  for (int64_t fives = 1; fives < 2 * least; fives *= 5) {
    for (int64_t odd = fives; odd < 2 * least; odd *= 3) {
      int64_t padded = odd;
      while (padded < least) padded *= 2;
      if (best == 0 || CostOfStages(padded) < CostOfStages(best)) best = padded;
    }
  }
  return best;
}

template <class Scalar>
std::vector<Stage<Scalar>> MakeStages(int64_t n, const std::vector<int64_t>& radices) {
  std::vector<Stage<Scalar>> stages;
  for (const int64_t radix : radices) {
    Stage<Scalar>& stage = stages.emplace_back();
    stage.radix = static_cast<int>(radix);
    stage.stride = n / radix;
    stage.twiddles.reserve((stage.stride - 1) * (radix - 1));
    for (int64_t j = 1; j < stage.stride; ++j) {
      for (int r = 1; r < radix; ++r) stage.twiddles.push_back(Root<Scalar>(j * r, n));
    }
    const int half = radix % 2 ? stage.radix / 2 : 0;
    stage.roots.reserve(half * half);
    for (int k = 1; k <= half; ++k) {
      for (int r = 1; r <= half; ++r) stage.roots.push_back(Root<Scalar>(k * r, radix));
    }
    n = stage.stride;
  }
  return stages;
}

// The powers of a generator modulo n, or nothing if n is not prime.
std::vector<int64_t> PowersOfGenerator(int64_t n) {
  for (int64_t divisor = 2; divisor * divisor <= n; ++divisor) {
    if (n % divisor == 0) return {};
  }
  std::vector<int64_t> powers;
  for (int64_t candidate = 2; std::ssize(powers) < n - 1; ++candidate) {
    powers = {1};
    for (int64_t power = candidate; power != 1; power = power * candidate % n) {
      powers.push_back(power);
    }
  }
  return powers;
}

// The fixed sequence is transformed in double precision, whatever the plan's.
template <class Scalar>
Convolution<Scalar> MakeConvolution(int64_t block, int64_t length, std::vector<int64_t> powers) {
  const std::vector<int64_t> radices = Radices(length);
  Convolution<Scalar> plan{block, length, MakeStages<Scalar>(length, radices), {}, {}, {}};
  std::vector<Complex<double>> sequence(length);
  if (powers.empty()) {
    plan.chirp.reserve(block);
    for (int64_t j = 0; j < block; ++j) {
      const auto [re, im] = Root<double>(j * j, 2 * block);
      plan.chirp.push_back({static_cast<Scalar>(re), static_cast<Scalar>(im)});
      sequence[j] = sequence[(length - j) % length] = {re, -im};
    }
  } else {
    for (int64_t j = 0; j < length; ++j) {
      const auto [re, im] = Root<double>(powers[j], block);
      sequence[(length - j) % length] = {re, im};
    }
    plan.powers = std::move(powers);
  }
  RunStages<FftOrder::kNaturalToScrambled>(MakeStages<double>(length, radices), sequence.data(),
                                           length);
  // Rader's roots sum to exactly -1, and any error in that is multiplied by the data's mean.
  if (!plan.powers.empty()) sequence[0] = {-1, 0};
  plan.filter.reserve(length);
  for (const auto& [re, im] : sequence) {
    plan.filter.push_back({static_cast<Scalar>(re / length), static_cast<Scalar>(im / length)});
  }
  return plan;
}

// Gives the last of the radices to a convolution, if that is cheaper than a stage.
template <class Scalar>
void ConsiderConvolution(Plan<Scalar>& plan, std::vector<int64_t>& radices) {
  if (radices.empty() || radices.back() <= kLargestUnrolledRadix) return;
  const int64_t block = radices.back(), padded = PaddedLength(block);
  const double direct = block * CostOfRadix(block), bluestein = CostOfConvolution(block, padded);
  std::vector<int64_t> powers;
  if (CostOfConvolution(block, block - 1) < std::min(direct, bluestein)) {
    powers = PowersOfGenerator(block);
  }
  if (powers.empty() && direct <= bluestein) return;
  const int64_t length = powers.empty() ? padded : block - 1;
  plan.convolution = MakeConvolution<Scalar>(block, length, std::move(powers));
  plan.cost += plan.length / block * CostOfConvolution(block, length);
  radices.pop_back();
}

// The stages reverse the digits of a frequency, and a convolution leaves its own in order.
template <class Scalar>
void AddPositions(Plan<Scalar>& plan) {
  std::vector<int64_t>& positions = plan.positions;
  positions.resize(plan.length + 1);
  int64_t known = 1;
  const auto add_digit = [&](int64_t radix, int64_t stride) {
    for (int64_t k = known; k < known * radix; ++k) positions[k] = positions[k - known] + stride;
    known *= radix;
  };
  for (const Stage<Scalar>& stage : plan.stages) add_digit(stage.radix, stage.stride);
  add_digit(plan.convolution.block, 1);
  positions[plan.length] = plan.length;
}

}  // namespace

template <class Scalar>
Plan<Scalar> MakePlan(int64_t points, Signal signal) {
  const bool paired = signal != Signal::kComplex && points % 2 == 0;
  const int64_t length = paired ? points / 2 : points;
  Plan<Scalar> plan{};
  plan.length = length;
  std::vector<int64_t> radices = Radices(length);
  ConsiderConvolution(plan, radices);
  for (const int64_t radix : radices) plan.cost += length * CostOfRadix(radix);
  plan.stages = MakeStages<Scalar>(length, radices);
  AddPositions(plan);
  if (paired) {
    plan.folds.reserve(length / 2 + 1);
    for (int64_t k = 0; 2 * k <= length; ++k) {
      const auto [re, im] = Root<Scalar>(k, 2 * length);
      plan.folds.push_back({-im, re});
    }
  }
  if (signal == Signal::kCosine) {
    plan.turns.reserve(2 * points);
    for (int64_t k = 0; k < 2 * points; ++k) plan.turns.push_back(Root<Scalar>(k, 8 * points));
  }
  return plan;
}

template Plan<float> MakePlan(int64_t, Signal);
template Plan<double> MakePlan(int64_t, Signal);

}  // namespace jaxkernels::fft
