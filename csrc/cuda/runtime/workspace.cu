#include "cuda/runtime/workspace.h"

namespace jaxkernels {
namespace {

// Modules of format 1 have no workspace for matrices of up to 80 KiB, which is more shared memory
// than some GPUs have. Nothing can be allocated while a command buffer is being captured.
constexpr int kReservedSlots = 32;
constexpr size_t kReservedSlotBytes = 192 * 1024;

struct alignas(256) Reserve {
  std::byte slots[kReservedSlots][kReservedSlotBytes];
  int taken[kReservedSlots];
};
__device__ Reserve reserve;

constexpr size_t kSlotAlignment = 16;

}  // namespace

bool FitToWorkspace(Grid& grid, const Call& call, size_t slot_bytes) {
  if (call.forecast) {
    const int64_t slots = std::min<int64_t>(grid.blocks, DeviceFor(call).multiprocessors);
    call.forecast->workspace_bytes = std::max(call.forecast->workspace_bytes, slots * slot_bytes);
    return true;
  }
  if (call.workspace_bytes < slot_bytes) return false;
  grid.blocks = std::min<int64_t>(grid.blocks, call.workspace_bytes / slot_bytes);
  return true;
}

Slots FindSlots(Grid& grid, const Call& call, size_t slot_bytes) {
  slot_bytes = CeilDiv(slot_bytes, kSlotAlignment) * kSlotAlignment;
  if (FitToWorkspace(grid, call, slot_bytes)) {
    return {static_cast<std::byte*>(call.workspace), slot_bytes, nullptr};
  }
  Require(slot_bytes <= kReservedSlotBytes, "the workspace result is missing or too small");
  void* address = nullptr;
  CheckCuda(cudaGetSymbolAddress(&address, reserve), "finding the reserved workspace");
  grid.blocks = std::min<int64_t>(grid.blocks, kReservedSlots);
  Reserve* const found = static_cast<Reserve*>(address);
  return {found->slots[0], kReservedSlotBytes, found->taken};
}

}  // namespace jaxkernels
