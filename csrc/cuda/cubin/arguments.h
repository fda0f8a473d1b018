// Reading the attributes and buffers of a call that carries its own kernel.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "registry/call.h"
#include "xla/ffi/api/ffi.h"

namespace jaxkernels::cubin {

namespace ffi = xla::ffi;
using Integers = ffi::Span<const int64_t>;

template <class T>
T Get(const ffi::Dictionary& attributes, const char* name) {
  const auto value = attributes.get<T>(name);
  if (!value.has_value()) {
    throw InvalidArgument(std::string("bad attribute ") + name + ": " + value.error().message());
  }
  return *value;
}

inline int64_t GetWithin(const ffi::Dictionary& attributes, const char* name, int64_t low,
                         int64_t high) {
  const auto value = Get<int64_t>(attributes, name);
  if (value < low || value > high) {
    throw InvalidArgument(std::string(name) + " must be from " + std::to_string(low) + " to " +
                          std::to_string(high) + ", got " + std::to_string(value));
  }
  return value;
}

// The operands, then the results.
inline std::vector<ffi::AnyBuffer> Buffers(ffi::RemainingArgs operands,
                                           ffi::RemainingRets results) {
  Require(results.size() > 0, "needs at least one result");
  std::vector<ffi::AnyBuffer> buffers;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto operand = operands.get<ffi::AnyBuffer>(i);
    Require(operand.has_value(), "an operand is not an array");
    buffers.push_back(*operand);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    auto result = results.get<ffi::AnyBuffer>(i);
    Require(result.has_value(), "a result is not an array");
    buffers.push_back(**result);
  }
  return buffers;
}

inline void RequireVersion(const ffi::Dictionary& attributes, int64_t known) {
  if (const auto version = Get<int64_t>(attributes, "version"); version != known) {
    throw InvalidArgument("the call has version " + std::to_string(version) +
                          ", and this release of jaxkernels reads " + std::to_string(known));
  }
}

}  // namespace jaxkernels::cubin
