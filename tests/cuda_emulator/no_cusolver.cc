// The emulated GPU has no cuSOLVER, so our own kernels serve every call.
#include <cstdlib>

#include "cuda/cusolver/library.h"

namespace jaxkernels::cusolver {

std::optional<int> WorkEntries(const Call&, const Task&) { return std::nullopt; }
void Run(const Call&, const Task&, void*, void*, void*, int, int32_t*) { std::abort(); }

}  // namespace jaxkernels::cusolver
