#include "algorithms/ops/eig.h"
#include "algorithms/ops/hessenberg.h"
#include "cuda/blocked/blocked.h"
#include "cuda/handlers/choices.h"
#include "cuda/runtime/driver.h"
#include "registry/specs/schur.h"

namespace jaxkernels {
namespace {

// This counts the driver's padding and vectors too. It must not spill a matrix on one GPU if a
// saved module has only the blocked kernels' workspace, as planned for a smaller one.
bool UsesBlockedAbove(const Call& call, size_t matrix_bytes) {
  const int n = call.Size('n');
  const size_t side = size_t{2} + n;
  return UsesBlocked(call, side * side > matrix_bytes / ByteSize(call.dtype), n, n);
}

void RunHessenberg(const Call& call) {
  if (call.HasEmptyResults()) return;
  const size_t room = DeviceFor(call).dynamic_shared_bytes;
  if (UsesBlockedAbove(call, room) && blocked::Hessenberg(call)) return;
  RunOperation<kGehrd, HessenbergOperation>(call);
}

void RunSchur(const Call& call) {
  if (call.HasEmptyResults()) return;
  const size_t room = DeviceFor(call).dynamic_shared_bytes;
  const size_t most = std::min(tuning::kMostPlainSchurBytes, room / 2);
  if (UsesBlockedAbove(call, most) && blocked::Schur(call)) return;
  RunOperation<kGees, SchurOperation>(call);
}

const Registration registrations[] = {
    {kGehrd, RunHessenberg},
    {kGees, RunSchur},
    {kGeev, RunOperation<kGeev, EigOperation>},
};

}  // namespace
}  // namespace jaxkernels
