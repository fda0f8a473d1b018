// Getting a helper thread off the core of the thread that woke it.
//
// In a virtual machine Linux often takes a sleeping core for a busy one, and starts a woken thread
// beside its waker. The two then take turns for some milliseconds, which is longer than most calls.
#pragma once

#ifdef __linux__
#include <sched.h>
#endif

namespace jaxkernels {

#ifdef __linux__
inline int CurrentCore() { return sched_getcpu(); }

// If this thread is on `core`, moves it to another that it may use. Its affinity ends as it began.
inline void LeaveCore(int core) {
  cpu_set_t allowed;
  if (core < 0 || CurrentCore() != core || sched_getaffinity(0, sizeof(allowed), &allowed)) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0) {
    sched_setaffinity(0, sizeof(allowed), &allowed);
  }
}
#else
inline int CurrentCore() { return -1; }
inline void LeaveCore(int) {}
#endif

}  // namespace jaxkernels
