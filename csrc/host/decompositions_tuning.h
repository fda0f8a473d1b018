// The thresholds of QR, eigh and the SVD, measured on an AMD Zen 3 with GCC 12.
#pragma once

#include <algorithm>

#include "host/tuning.h"

namespace jaxkernels {

inline constexpr Crossovers kQrCrossovers{40, 192};
inline constexpr Crossovers kEighCrossovers{40, 160};
inline constexpr Crossovers kSvdCrossovers{40, 192};

// QR gains from OpenBLAS's threads as other routines do on a matrix this many times smaller.
inline constexpr int kThreadedOrderDivisor = 2;

// A product with Q gives each lane this many of a member's vectors if members are too few.
inline constexpr int kNarrowPanelColumns = 8;

// How many reflectors are applied to the eigenvectors of a large matrix at a time.
constexpr int ReflectorBlock(int n) { return std::clamp(n / 256 * 32, 32, 128); }

// With fewer vectors than this, LAPACK's block reflectors cost more to form than they save.
inline constexpr int kFewestForBlockReflectors = 8;

}  // namespace jaxkernels
