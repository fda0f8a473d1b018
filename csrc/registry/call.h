// One invocation of a target, already checked against its signature. Kernels see this, not XLA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "algorithms/core/shapes.h"
#include "registry/dtype.h"

#ifdef __CUDACC__
#define JK_HOST_DEVICE __host__ __device__
#else
#define JK_HOST_DEVICE
#endif

namespace jaxkernels {

// A handler throws this to blame the caller; any other exception becomes an internal error.
struct InvalidArgument : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A dense row-major buffer: one entry for each member of the batch, unless it is shared.
struct Buffer {
  void* data = nullptr;
  int64_t repeats = 1;  // Consecutive members that read the same entry.
  int64_t count = 1;    // Distinct entries.
  int64_t step = 1;     // Distance between distinct entries, in entries.

  template <class T>
  JK_HOST_DEVICE T* As() const {
    return static_cast<T*>(data);
  }

  // The entry that `member` of the batch reads.
  JK_HOST_DEVICE int64_t Entry(int64_t member) const {
    const int64_t run = repeats == 1 ? member : member / repeats;
    return (run < count ? run : run % count) * step;
  }
};

// XLA's intra-op threads.
class ThreadPool {
 public:
  virtual int NumThreads() = 0;
  virtual void Schedule(void (*task)(void*), void* argument) = 0;

 protected:
  ~ThreadPool() = default;
};

// What a CUDA handler reports when it is only asked about a call. It then launches nothing.
struct Forecast {
  bool portable;  // Whether the call must run on any GPU that we support, not only on those here.
  size_t workspace_bytes = 0;
  std::string limit;             // If the call is beyond the fast kernels, what they take.
  const char* method = nullptr;  // As in jaxkernels_cuda_needs.
};

struct Call : Shapes {
  DType dtype;    // Of the first operand.
  int64_t batch;  // At least 1: an empty batch never reaches a handler.
  Buffer operands[kMaxBuffers];
  Buffer results[kMaxBuffers];
  DType operand_dtypes[kMaxBuffers];
  DType result_dtypes[kMaxBuffers];

  ThreadPool* threads = nullptr;  // Host only.
  void* stream = nullptr;         // CUDA only, as is the rest.
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  Forecast* forecast = nullptr;

  const Attribute& Find(std::string_view name) const;
  bool Flag(std::string_view name) const { return Find(name).integer != 0; }

  bool HasEmptyResults() const;
  // The same call for a batch of one.
  Call OneMember(int64_t member) const;
};

// Throws InvalidArgument unless `condition` holds.
void Require(bool condition, const char* message);

}  // namespace jaxkernels
