#include "host/scratch.h"

#include <new>

namespace jaxkernels {
namespace {

constexpr size_t kLine = 64;

// Kept between calls, which spares them page faults. Pages never touched cost nothing.
struct Arena {
  static constexpr size_t kBytes = size_t{16} << 20;
  std::byte* const base = static_cast<std::byte*>(::operator new(kBytes, std::align_val_t{kLine}));
  size_t used = 0;
  ~Arena() { ::operator delete(base, std::align_val_t{kLine}); }
};

}  // namespace

ScratchBytes::ScratchBytes(size_t bytes) : bytes_((bytes + kLine - 1) / kLine * kLine) {
#ifndef __SANITIZE_ADDRESS__  // The sanitizer sees overruns only in arrays of their own.
  thread_local Arena arena;
  if (bytes_ <= Arena::kBytes - arena.used) {
    data_ = arena.base + arena.used;
    arena_used_ = &arena.used;
    arena.used += bytes_;
    return;
  }
#endif
  data_ = ::operator new(bytes, std::align_val_t{kLine});
  arena_used_ = nullptr;
}

ScratchBytes::~ScratchBytes() {
  if (arena_used_) {
    *arena_used_ -= bytes_;
  } else {
    ::operator delete(data_, std::align_val_t{kLine});
  }
}

}  // namespace jaxkernels
