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
  int holders = 0;
  int imposed = 0;  // The count that they gave OpenBLAS.
  int allowed = 0;  // The count that it had before: the user's limit.
};

// Never destroyed: XLA's threads may outlive static destructors.
Leases& AllLeases() {
  static auto* leases = new Leases;
  return *leases;
}

}  // namespace

BlasLease::BlasLease(int threads) {
  Leases& leases = AllLeases();
  std::unique_lock lock(leases.mutex);
  const uint64_t ticket = leases.next_ticket++;
  leases.changed.wait(lock, [&] {
    const bool joins = std::min(threads, leases.allowed) == 1 && leases.imposed == 1 &&
                       leases.holders < kMostBlasThreads;
    return leases.serving == ticket && (leases.holders == 0 || joins);
  });
  // The count is read anew each time, since threadpoolctl and the like can change it.
  const int current = scipy_openblas_get_num_threads();
  if (leases.holders == 0 || current != leases.imposed) leases.allowed = current;
  if (leases.holders == 0) leases.imposed = std::min(threads, leases.allowed);
  if (current != leases.imposed) scipy_openblas_set_num_threads(leases.imposed);
  ++leases.holders;
  if (++leases.serving != leases.next_ticket) leases.changed.notify_all();
}

BlasLease::~BlasLease() {
  Leases& leases = AllLeases();
  const std::lock_guard lock(leases.mutex);
  // Those who change the count put back what they found, which must not be a count of ours.
  if (--leases.holders == 0 && leases.imposed != leases.allowed &&
      scipy_openblas_get_num_threads() == leases.imposed) {
    scipy_openblas_set_num_threads(leases.allowed);
  }
  if (leases.serving != leases.next_ticket) leases.changed.notify_all();
}

}  // namespace jaxkernels
