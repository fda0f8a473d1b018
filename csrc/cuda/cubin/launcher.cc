// The target that launches a cubin which the module itself carries. Saved modules depend on its
// attributes, which docs/triton.md describes: a change to them needs a new `version`.
#include <algorithm>
#include <climits>
#include <cstdint>
#include <string>
#include <vector>

#include "cuda/cubin/arguments.h"
#include "cuda/cubin/cache.h"
#include "cuda/cubin/driver.h"
#include "registry/target.h"
#include "xla/ffi/api/ffi.h"

namespace jaxkernels::cubin {
namespace {

constexpr Spec kSpec{
    .name = "jaxkernels_cubin",
    .signature = "any operands -> any results",
    .attributes =
        "version:int64, cubin:string, entry:string, compute_capability:int64, grid:int64[], "
        "threads:int64, shared_bytes:int64, batch_rank:int64, members_per_launch:int64, "
        "extents:int64[], strides:int64[], parameter_bytes:int64[], parameter_values:int64[]",
    .dtypes = "any"};

constexpr int64_t kVersion = 1;
constexpr int64_t kAlignment = 16;
constexpr int64_t kMostBlocksYZ = 65535;
constexpr size_t kMostParameterBytes = 4096;

// One call, checked against its buffers.
class Launches {
 public:
  Launches(ffi::RemainingArgs operands, ffi::RemainingRets results,
           const ffi::Dictionary& attributes)
      : buffers_(Buffers(operands, results)),
        grid_(Get<Integers>(attributes, "grid")),
        strides_(Get<Integers>(attributes, "strides")),
        parameter_bytes_(Get<Integers>(attributes, "parameter_bytes")),
        parameter_values_(Get<Integers>(attributes, "parameter_values")),
        threads_(GetWithin(attributes, "threads", 1, 1024)),
        shared_bytes_(GetWithin(attributes, "shared_bytes", 0, INT_MAX)) {
    Require(grid_.size() == 3 && *std::min_element(grid_.begin(), grid_.end()) >= 0 &&
                grid_[0] <= INT_MAX && grid_[1] <= kMostBlocksYZ && grid_[2] <= kMostBlocksYZ,
            "grid must be three sizes, up to 2^31 - 1, 65535 and 65535");
    members_per_launch_ = GetWithin(attributes, "members_per_launch", 1,
                                    kMostBlocksYZ / std::max<int64_t>(grid_[2], 1));
    const auto shape = buffers_[operands.size()].dimensions();
    const int64_t rank = GetWithin(attributes, "batch_rank", 0, shape.size());
    for (int64_t axis = 0; axis < rank; ++axis) batch_ *= shape[axis];
    CheckBuffers(Get<Integers>(attributes, "extents"));

    Require(parameter_bytes_.size() == parameter_values_.size(),
            "parameter_bytes and parameter_values must have the same length");
    for (size_t i = 0; i < parameter_bytes_.size(); ++i) {
      Require(parameter_bytes_[i] >= 0 && parameter_bytes_[i] <= 8,
              "parameter_bytes must be from 0 to 8");
      Require(!IsPointer(i) || static_cast<uint64_t>(parameter_values_[i]) < buffers_.size(),
              "a parameter points to a buffer that the call does not have");
    }
  }

  bool empty() const { return batch_ == 0 || grid_[0] == 0 || grid_[1] == 0 || grid_[2] == 0; }

  void Enqueue(const Function& function, CUstream stream) const {
    CheckFunction(function);
    const size_t count = parameter_values_.size();
    std::vector<int64_t> values(parameter_values_.begin(), parameter_values_.end());
    // If the kernel may have more parameters than the call, the driver must find zeros for them.
    static char zeros[kMostParameterBytes];
    const size_t room = function.parameter_bytes ? count : std::max(count, kMostParameterBytes);
    std::vector<void*> addresses(room, zeros);
    for (int64_t first = 0; first < batch_; first += members_per_launch_) {
      for (size_t i = 0; i < count; ++i) {
        addresses[i] = &values[i];  // Little-endian: a narrow value is its first bytes.
        if (IsPointer(i)) values[i] = Address(parameter_values_[i], first);
      }
      const int64_t members = std::min(members_per_launch_, batch_ - first);
      Check(Cu().LaunchKernel(function.handle, grid_[0], grid_[1], grid_[2] * members, threads_, 1,
                              1, shared_bytes_, stream, addresses.data(), nullptr),
            "launching the kernel");
    }
  }

 private:
  bool IsPointer(size_t parameter) const { return parameter_bytes_[parameter] == 0; }

  int64_t Address(size_t buffer, int64_t member) const {
    return reinterpret_cast<intptr_t>(buffers_[buffer].untyped_data()) + member * strides_[buffer];
  }

  void CheckBuffers(Integers extents) const {
    Require(extents.size() == buffers_.size() && strides_.size() == buffers_.size(),
            "extents and strides must have an entry for each operand and result");
    for (size_t i = 0; i < buffers_.size() && batch_ > 0; ++i) {
      Require(extents[i] >= 0 && strides_[i] >= 0, "extents and strides must not be negative");
      const auto size = static_cast<int64_t>(buffers_[i].size_bytes());
      if (extents[i] > size ||
          (strides_[i] > 0 && (size - extents[i]) / strides_[i] < batch_ - 1)) {
        throw InvalidArgument("buffer " + std::to_string(i) + " has " + std::to_string(size) +
                              " bytes, too few for " + std::to_string(batch_) + " members of " +
                              std::to_string(extents[i]));
      }
      Require(size == 0 || Address(i, 0) % kAlignment == 0, "a buffer is not aligned to 16 bytes");
    }
  }

  void CheckFunction(const Function& function) const {
    const auto fits = [](int64_t given, size_t wanted) {
      return (given == 0 ? sizeof(void*) : static_cast<size_t>(given)) == wanted;
    };
    const auto& wanted = function.parameter_bytes;
    Require(!wanted || std::equal(parameter_bytes_.begin(), parameter_bytes_.end(), wanted->begin(),
                                  wanted->end(), fits),
            "the parameters differ from the kernel's in number or size");
    if (shared_bytes_ > function.most_shared_bytes) {
      throw InvalidArgument("the kernel needs " + std::to_string(shared_bytes_) +
                            " bytes of shared memory, and this GPU allows " +
                            std::to_string(function.most_shared_bytes));
    }
  }

  std::vector<ffi::AnyBuffer> buffers_;
  Integers grid_, strides_, parameter_bytes_, parameter_values_;
  int64_t threads_, shared_bytes_;
  int64_t members_per_launch_ = 1, batch_ = 1;
};

ffi::Error Execute(CUstream stream, ffi::RemainingArgs operands, ffi::RemainingRets results,
                   ffi::Dictionary attributes) {
  std::string subject = kSpec.name;
  try {
    RequireVersion(attributes, kVersion);
    const Image image{Get<std::string_view>(attributes, "cubin"),
                      Get<std::string_view>(attributes, "entry"),
                      Get<int64_t>(attributes, "compute_capability")};
    subject.append(": ").append(image.entry);
    const Launches launches(operands, results, attributes);
    if (!launches.empty()) {
      WithFunction(image, stream,
                   [&](const Function& kernel) { launches.Enqueue(kernel, stream); });
    }
    return ffi::Error::Success();
  } catch (const InvalidArgument& error) {
    return ffi::Error::InvalidArgument(subject + ": " + error.what());
  } catch (const std::exception& error) {
    return ffi::Error::Internal(subject + ": " + error.what());
  }
}

XLA_FFI_DEFINE_HANDLER(
    kHandler, Execute,
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<CUstream>>().RemainingArgs().RemainingRets().Attrs(),
    {ffi::Traits::kCmdBufferCompatible});

const Registration kRegistration(kSpec, reinterpret_cast<void*>(kHandler));

}  // namespace
}  // namespace jaxkernels::cubin
