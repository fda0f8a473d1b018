// Sharing a loop among XLA's threads.
#pragma once

#include <cstdint>

#include "registry/call.h"

namespace jaxkernels {

// How many threads a ParallelFor started here could use: 1 inside another that is shared out.
int AvailableThreads(ThreadPool& pool);

void ParallelFor(ThreadPool& pool, int64_t count, double nanoseconds_each,
                 void (*run)(const void* body, int64_t begin, int64_t end), const void* body);

// Calls body(begin, end) on ranges that cover [0, count), with subnormals flushed on every thread.
// `nanoseconds_each` is a rough cost, which decides whether other threads are worth waking.
// Rethrows an exception from `body`.
template <class Body>
void ParallelFor(ThreadPool& pool, int64_t count, double nanoseconds_each, const Body& body) {
  const auto run = [](const void* erased, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(erased))(begin, end);
  };
  ParallelFor(pool, count, nanoseconds_each, run, &body);
}

}  // namespace jaxkernels
