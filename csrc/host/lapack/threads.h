// Keeps OpenBLAS's threads from multiplying with XLA's.
#pragma once

#include <algorithm>
#include <cstdint>

#include "host/parallel.h"
#include "host/tuning.h"

namespace jaxkernels {

// The right to call OpenBLAS with `threads` threads, or as many as it was set to if that is fewer.
// Its thread count is process-wide, so leases for one thread run together, a lease for more runs
// alone, and the last to end restores it. A holder must not start a ParallelFor or take a second
// lease.
class BlasLease {
 public:
  explicit BlasLease(int threads);
  ~BlasLease();
  BlasLease(const BlasLease&) = delete;
  BlasLease& operator=(const BlasLease&) = delete;
};

// The batch driver for LAPACK. Calls body(begin, end, blas_threads): on several threads with one
// BLAS thread each or, if a few large matrices would leave cores idle, once with all of them.
template <class Body>
void ForEachLapackShare(ThreadPool& pool, int64_t batch, int order, double nanoseconds_each,
                        const Body& body) {
  const int threads = order >= kSmallestThreadedLapack ? AvailableThreads(pool) : 1;
  // OpenBLAS gains about one core for each 128 rows.
  const int useful = std::min(threads, 1 + order / 128);
  if (batch < useful) {
    ParallelFor(pool, 1, 0, [&](int64_t, int64_t) { body(0, batch, threads); });
  } else {
    ParallelFor(pool, batch, nanoseconds_each,
                [&](int64_t begin, int64_t end) { body(begin, end, 1); });
  }
}

}  // namespace jaxkernels
