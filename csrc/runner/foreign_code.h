// Some bad files are not refused but end the process: the loader faults on a truncated library, and
// XLA aborts on some damaged modules.
#pragma once

#include <string>

namespace jaxkernels::runner {

inline constexpr char kMayBeDamaged[] = ", which may be truncated or damaged";

// Whether the process is near a limit on its memory. XLA then aborts or faults, as on a bad file.
// It may be called in a signal handler.
bool MemoryIsShort();
inline constexpr char kMemoryAdvice[] =
    "\nThe process is out of memory, or nearly. Check its limit with `ulimit -v`.";

// While one lives, a fatal signal prints what was being done and exits with status 1. It adds the
// `suspicion` unless memory is short. Do not nest.
class ForeignCode {
 public:
  explicit ForeignCode(const std::string& activity, const char* suspicion = "");
  ~ForeignCode();
  ForeignCode(const ForeignCode&) = delete;
  ForeignCode& operator=(const ForeignCode&) = delete;
};

}  // namespace jaxkernels::runner
