// The fibres behind cuda_runtime.h. x86-64 Linux only.
#include <bit>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <memory>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "cuda/runtime/device.h"
#include "host/float_mode.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;
std::byte* dynamic_shared;

// Saves the registers that a call preserves, and resumes another stack. swapcontext would add a
// system call to every shuffle.
extern "C" void SwitchStack(void** save, void* resume);
asm(R"(
  .pushsection .text
  .hidden SwitchStack
  .globl SwitchStack
SwitchStack:
  .irp r, rbp, rbx, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbx, rbp
  pop %\r
  .endr
  ret
  .popsection
)");

namespace {

// Successive rounds use the two halves in turn, so a quick thread cannot spoil a slow one's result.
struct Barrier {
  unsigned arrived = 0, round = 0;
  unsigned words[2][32] = {};
};

struct Fibre {
  void* stack_pointer;
  const Barrier* waits_at = nullptr;
  unsigned waits_in_round = 0;
  bool finished = false, asleep = false;

  bool Runnable() const {
    return !finished && !asleep && (!waits_at || waits_at->round != waits_in_round);
  }
};

constexpr size_t kStackWords = 64 * 1024 + 24;
std::vector<Fibre> fibres;
// For each warp: of the groups that begin at each lane, and last of the whole warp.
Barrier block_barrier, warp_barriers[32][33];
void* scheduler;
const std::function<void()>* current_kernel;

void Yield() { SwitchStack(&fibres[threadIdx.x].stack_pointer, scheduler); }

void Wait(Barrier& barrier, unsigned parties) {
  fibres[threadIdx.x].waits_at = &barrier;
  fibres[threadIdx.x].waits_in_round = barrier.round;
  if (++barrier.arrived == parties) {
    barrier.arrived = 0;
    ++barrier.round;
  }
  Yield();
}

void StartFibre() {
  (*current_kernel)();
  fibres[threadIdx.x].finished = true;
  Yield();
}

// Runs each warp as far as it can go. Odd blocks take their threads in the opposite order.
void RunBlock() {
  const unsigned warps = blockDim.x / 32;
  for (unsigned finished = 0; finished < blockDim.x;) {
    bool progress = false;
    for (Fibre& fibre : fibres) fibre.asleep = false;
    for (unsigned warp = 0; warp < warps; ++warp) {
      for (bool moved = true; moved; progress |= moved) {
        moved = false;
        for (unsigned i = warp * 32; i < warp * 32 + 32; ++i) {
          threadIdx.x = blockIdx.x % 2 ? blockDim.x - 1 - i : i;
          Fibre& fibre = fibres[threadIdx.x];
          if (!fibre.Runnable()) continue;
          SwitchStack(&scheduler, fibre.stack_pointer);
          finished += fibre.finished;
          moved = true;
        }
      }
    }
    if (!progress) throw std::runtime_error("deadlock: not all threads reach a barrier or shuffle");
  }
}

}  // namespace

int __syncthreads_count(int value) {
  unsigned& count = block_barrier.words[block_barrier.round % 2][0];
  count = (block_barrier.arrived > 0 ? count : 0) + (value != 0);
  Wait(block_barrier, blockDim.x);
  return count;
}

void __nanosleep(unsigned) {
  fibres[threadIdx.x].asleep = true;
  Yield();
}

const unsigned* emulator::ExchangeInWarp(unsigned peers, unsigned word) {
  Barrier& barrier = warp_barriers[threadIdx.x / 32][peers == ~0u ? 32 : std::countr_zero(peers)];
  unsigned* words = barrier.words[barrier.round % 2];
  words[threadIdx.x % 32] = word;
  Wait(barrier, std::popcount(peers));
  return words;
}

// By default a Hopper with so few multiprocessors that small batches count as large ones.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  static const std::vector<int> values = [] {
    const char* const given = std::getenv("JAXKERNELS_EMULATED_GPU");
    std::istringstream text(given ? given : "9 0 4 232448 2");
    return std::vector<int>(std::istream_iterator<int>(text), {});
  }();
  *value = values.at(attribute);
  return cudaSuccess;
}

size_t emulator::MostSharedBytes() { return jaxkernels::CurrentDevice().dynamic_shared_bytes; }

void emulator::Run(dim3 grid, dim3 block, size_t shared_bytes,
                   const std::function<void()>& kernel) {
  static std::mutex one_at_a_time;
  static const auto stacks = std::make_unique_for_overwrite<void*[]>(1024 * kStackWords);
  const std::lock_guard lock(one_at_a_time);
  const jaxkernels::FloatMode keep_subnormals(/*flush=*/false);
  constexpr size_t kGuard = 4096;
  std::vector<std::byte> shared(shared_bytes + kGuard);
  dynamic_shared = shared.data();
  gridDim = grid;
  blockDim = block;
  current_kernel = &kernel;
  for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
    std::memset(shared.data(), 0xff, shared.size());  // NaN, should anything read it unwritten.
    block_barrier = {};
    for (unsigned warp = 0; warp < block.x / 32; ++warp) {
      for (Barrier& barrier : warp_barriers[warp]) barrier.arrived = 0;
    }
    fibres.clear();
    for (unsigned i = 0; i < block.x; ++i) {
      void** top = stacks.get() + (i + 1) * kStackWords;
      top[-1] = nullptr;
      top[-2] = reinterpret_cast<void*>(StartFibre);
      fibres.push_back({top - 8});
    }
    RunBlock();
    for (size_t i = shared_bytes; i < shared.size(); ++i) {
      if (shared[i] != std::byte{0xff}) throw std::runtime_error("a write past shared memory");
    }
  }
}
