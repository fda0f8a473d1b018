// Temporary arrays. They belong to a thread, so their total never grows with the batch.
#pragma once

#include <cstddef>

namespace jaxkernels {

// Uninitialised, aligned to a cache line, and released in reverse order of creation.
class ScratchBytes {
 public:
  explicit ScratchBytes(size_t bytes);
  ~ScratchBytes();
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;

 protected:
  void* data_;

 private:
  size_t* arena_used_;  // Null if the array was too large for the thread's arena.
  size_t bytes_;
};

template <class T>
class Scratch : ScratchBytes {
 public:
  explicit Scratch(size_t count) : ScratchBytes(count * sizeof(T)) {}
  T* data() const { return static_cast<T*>(data_); }
  T& operator[](ptrdiff_t i) const { return data()[i]; }
};

}  // namespace jaxkernels
