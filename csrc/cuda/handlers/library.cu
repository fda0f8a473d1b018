#include "cuda/runtime/device.h"
#include "registry/target.h"

namespace jaxkernels {

std::string DescribeLibrary() { return DescribeBuild(); }

}  // namespace jaxkernels
