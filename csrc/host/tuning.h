// The thresholds inside the Host targets, measured on an AMD Zen 3 with GCC 12 unless noted. The
// fused target's are in fused/tuning.h. Whether stock JAX serves a call instead depends on JAX's
// version, and is decided in jaxkernels/_src/routing/host.py.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "host/isa.h"
#include "registry/dtype.h"

namespace jaxkernels {

// The least work for which a thread is woken, and the least that it claims at a time.
inline constexpr double kNanosecondsPerThread = 20'000;
inline constexpr double kNanosecondsPerChunk = 3'000;
inline constexpr std::chrono::microseconds kSpinBeforeSleeping{100};

// A rough time for one core to move `elements` numbers and do `products` multiply-adds.
constexpr double Nanoseconds(DType dtype, double elements, double products) {
  const double complex = IsComplex(dtype) ? 2 : 1;
  const double precision = RealDType(dtype) == DType::kFloat32 ? 1 : 2;
  return precision * complex * (1 + elements / 4 + complex * products / 24);
}

// How far ahead a batch is fetched. Fetching larger groups in one burst only stalls, so up to the
// second size the next group is fetched in step with the packing of this one. The figures for
// AVX-512 were measured on a Zen 5.
constexpr int PrefetchBytes(int vector_bytes) { return std::max(2560, 64 * vector_bytes); }
constexpr int MostBytesFetchedInStep(int vector_bytes) {
  return (vector_bytes == 64 ? 1024 : 768) * vector_bytes;
}

// Orders from 2 up to this one have kernels of their own, fully unrolled.
inline constexpr int kLargestUnrolled = 4;

// Up to this order Jacobi's methods serve eigh and the SVD. It is the same for every instruction
// set, so that vectors' signs are too.
constexpr int LargestJacobi(bool complex) { return complex ? kLargestUnrolled : 6; }

// Right-hand sides are solved for this many at a time, which keeps them in cache.
inline constexpr int kPanelColumns = 24;
inline constexpr int kBlasPanelColumns = 1024;

// Where a family of operations changes method.
struct Crossovers {
  int scalar;  // Up to this order, one matrix at a time beats LAPACK.
  int lanes;   // Up to this order, a full vector of matrices does.
};
inline constexpr Crossovers kCholeskyCrossovers{20, 128};
inline constexpr Crossovers kLuCrossovers{16, 128};
inline constexpr Crossovers kSubstitutionCrossovers{24, 128};
inline constexpr Crossovers kQrCrossovers{40, 192};
inline constexpr Crossovers kEighCrossovers{40, 160};
inline constexpr Crossovers kSvdCrossovers{40, 192};
inline constexpr Crossovers kHessenbergCrossovers{20, 128};
inline constexpr Crossovers kSchurCrossovers{80, 192};
inline constexpr Crossovers kExponentialCrossovers{6, 64};
// For operations with no LAPACK form, which beyond these take one matrix at a time.
inline constexpr Crossovers kOtherCrossovers{24, 256};

// With one matrix's rows in the lanes, Cholesky and LU beat LAPACK up to this order.
inline constexpr int kLargestInRows = 256;
// Where they also beat a full vector of matrices. AVX-512 was measured on a Zen 5.
constexpr bool CholeskyWinsInRows(Isa isa, int n) { return isa == Isa::kAvx512 && n >= 96; }
constexpr bool LuWinsInRows(Isa isa, DType dtype, int n, int right_hand_sides,
                            bool returns_factors) {
  const bool single = dtype == DType::kFloat32;
  if (returns_factors) return n >= (single ? 64 : 47);
  if (right_hand_sides == 0 && isa != Isa::kAvx512) return n >= 112;
  if (right_hand_sides >= n) return n >= (single ? 80 : 47);
  return right_hand_sides <= 1 && n >= 80;  // A few would leave most lanes idle.
}
// Those kernels fetch this many cache lines after each tile, and solve for this many vectors of
// right-hand sides at a time.
inline constexpr int kLinesAhead = 4;
inline constexpr int kRowPanelVectors = 6;

// With right-hand sides in the lanes and one matrix for all: the largest order, and the fewest
// right-hand sides.
inline constexpr int kLargestWithColumnLanes = 256;
inline constexpr int kFewestColumnLanes = 8;

// The smallest order at which LAPACK is given several threads for one matrix.
inline constexpr int kSmallestThreadedLapack = 128;

// QR gains from OpenBLAS's threads as other routines do on a matrix this many times smaller.
inline constexpr int kThreadedOrderDivisor = 2;

// A product with Q gives each lane this many of a member's vectors if members are too few.
inline constexpr int kNarrowPanelColumns = 8;

// How many reflectors are applied to the eigenvectors of a large matrix at a time.
constexpr int ReflectorBlock(int n) { return std::clamp(n / 256 * 32, 32, 128); }

// With fewer vectors than this, LAPACK's block reflectors cost more to form than they save.
inline constexpr int kFewestForBlockReflectors = 8;

// From this order, a sweep's reflectors are logged and applied to whole rows afterwards.
inline constexpr int kSmallestLoggedSweep = 16;

// Below this order, more threads for one matrix only slow LAPACK down.
inline constexpr int kSmallestThreadedSchur = 320;

// Register tiles serve products whose two shorter sides are at most this long. They neither pack
// nor split the inner dimension, so that has a bound of its own.
inline constexpr int kLargestTiledSide = 128;
inline constexpr int kLongestTiledSum = 512;

// A long result is cut into blocks of this side, which threads share. Whole tiles fill it.
inline constexpr int kProductBlockSide = 192;

// Each tile is computed for this many bytes of members before the next tile starts.
inline constexpr int kProductRunBytes = 12 * 1024;

namespace fft {

// The bounds of the cache of plans, for each precision.
inline constexpr size_t kMostCachedPlans = 128;
inline constexpr size_t kMostCachedBytes = size_t{128} << 20;

// Several axes are transformed for this much of the batch at a time, which keeps it in cache.
inline constexpr int64_t kBlockBytes = 128 << 10;

// Groups of rows between these sizes are prefetched.
inline constexpr size_t kFewestPrefetchedBytes = 1 << 10;
inline constexpr size_t kMostPrefetchedBytes = 32 << 10;

// Longer transforms take one lane, so that a thread's scratch stays near the size of one of them.
inline constexpr int64_t kLongestInLanes = 1 << 20;

}  // namespace fft

// The lane kernels that serve `batch` matrices of order `n`, or nothing if it takes one at a time.
inline std::optional<Isa> ChooseLanes(const Crossovers& crossovers, DType dtype, int64_t batch,
                                      int n) {
  if (n > crossovers.lanes) return std::nullopt;
  // Idle lanes cost as much as busy ones, and the larger the matrix, the better LAPACK does.
  const int fewest = (RealDType(dtype) == DType::kFloat32 ? 2 : 1) * (n <= 48 ? 2 : 4);
  if (n <= crossovers.scalar) return batch <= 2 ? Isa::kScalar : ActiveIsa();
  return batch >= fewest ? std::optional(ActiveIsa()) : std::nullopt;
}

inline bool SuitsRows(DType dtype, int m, int n) {
  return m == n && n <= kLargestInRows && !IsComplex(dtype) && ActiveIsa() != Isa::kScalar;
}

}  // namespace jaxkernels
