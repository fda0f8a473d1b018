// Control of subnormal numbers on the calling thread.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace jaxkernels {

// Flushes subnormals to zero, as XLA does, or keeps them, until it goes out of scope.
class FloatMode {
 public:
  explicit FloatMode(bool flush)
      : saved_(Read()), wanted_(flush ? saved_ | kFlushBits : saved_ & ~kFlushBits) {
    if (wanted_ != saved_) Write(wanted_);
  }
  ~FloatMode() {
    if (wanted_ != saved_) Write(saved_);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlushBits = 0x8040;  // FTZ and DAZ.
  static uint64_t Read() { return _mm_getcsr(); }
  static void Write(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushBits = 1 << 24;  // FZ.
  static uint64_t Read() {
    uint64_t bits;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void Write(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
  static constexpr uint64_t kFlushBits = 0;
  static uint64_t Read() { return 0; }
  static void Write(uint64_t) {}
#endif

  uint64_t saved_, wanted_;
};

}  // namespace jaxkernels
