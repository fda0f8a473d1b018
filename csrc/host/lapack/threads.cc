#include "host/lapack/threads.h"

#include <condition_variable>
#include <mutex>

#include "host/lapack/openblas.h"

namespace jaxkernels {
namespace {

// OpenBLAS is built for this many threads, and has a fixed pool of buffers to match.
constexpr int kMostBlasThreads = 64;

// Leases are granted in order of arrival, so neither kind starves.
struct Leases {
  std::mutex mutex;
  std::condition_variable changed;
  uint64_t next_ticket = 0, serving = 0;
  int holders = 0, threads = 0;
};

// Never destroyed: XLA's threads may outlive static destructors.
Leases& AllLeases() {
  static auto* leases = new Leases;
  return *leases;
}

}  // namespace

BlasLease::BlasLease(int threads) {
  // The initial count respects OPENBLAS_NUM_THREADS.
  static const int allowed = scipy_openblas_get_num_threads();
  threads = std::min(threads, allowed);
  Leases& leases = AllLeases();
  std::unique_lock lock(leases.mutex);
  const uint64_t ticket = leases.next_ticket++;
  leases.changed.wait(lock, [&] {
    const bool joins = threads == 1 && leases.threads == 1 && leases.holders < kMostBlasThreads;
    return leases.serving == ticket && (leases.holders == 0 || joins);
  });
  if (leases.threads != threads) scipy_openblas_set_num_threads(leases.threads = threads);
  ++leases.holders;
  if (++leases.serving != leases.next_ticket) leases.changed.notify_all();
}

BlasLease::~BlasLease() {
  Leases& leases = AllLeases();
  const std::lock_guard lock(leases.mutex);
  --leases.holders;
  if (leases.serving != leases.next_ticket) leases.changed.notify_all();
}

}  // namespace jaxkernels
