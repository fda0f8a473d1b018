// Why a call ends early. Any of its threads may say so.
#pragma once

#include <atomic>
#include <exception>
#include <utility>

namespace jaxkernels::fused {

class Interruption {
 public:
  bool requested() const { return requested_.load(std::memory_order_relaxed); }

  void GiveUp() { requested_ = true; }

  void Fail(std::exception_ptr error) {
    if (!failed_.exchange(true)) error_ = std::move(error);
    requested_ = true;
  }

  // Once every thread has stopped: throws the first error, or says whether a group gave up.
  bool Conclude() const {
    if (error_) std::rethrow_exception(error_);
    return requested();
  }

 private:
  std::atomic<bool> requested_ = false, failed_ = false;
  std::exception_ptr error_;
};

}  // namespace jaxkernels::fused
