// The thresholds of QR, eigh and the SVD, measured on an AMD Zen 3 with GCC 12.
#pragma once

#include "host/tuning.h"

namespace jaxkernels {

inline constexpr Crossovers kQrCrossovers{16, 128};
inline constexpr Crossovers kEighCrossovers{16, 128};
inline constexpr Crossovers kSvdCrossovers{16, 128};

// With fewer vectors than this, LAPACK's block reflectors cost more to form than they save.
inline constexpr int kFewestForBlockReflectors = 8;

}  // namespace jaxkernels
