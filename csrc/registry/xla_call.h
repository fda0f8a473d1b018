// What handlers need of XLA's FFI: attributes, threads and errors.
#pragma once

#include <new>
#include <optional>
#include <string>
#include <utility>

#include "registry/call.h"
#include "xla/ffi/api/ffi.h"

// Hands a handler its attributes as XLA holds them. Looking each up in an ffi::Dictionary would
// take a fifth of a call on one small matrix.
template <>
struct xla::ffi::AttrDecoding<const XLA_FFI_Attrs*> {
  using Type = const XLA_FFI_Attrs*;
  static std::optional<Type> Decode(XLA_FFI_AttrType, void* attributes, DiagnosticEngine&) {
    return static_cast<Type>(attributes);
  }
};

namespace jaxkernels {

template <class T>
T Checked(xla::ffi::ErrorOr<T> value, const char* kind) {
  if (!value.has_value()) {
    throw InvalidArgument("bad " + std::string(kind) + ": " + value.error().message());
  }
  return *std::move(value);
}

template <class T>
T ReadAttribute(const XLA_FFI_Attrs& given, std::string_view name, XLA_FFI_DataType dtype,
                const char* type_name) {
  for (int64_t i = 0; i < given.size; ++i) {
    if (!SameName({given.names[i]->ptr, given.names[i]->len}, name)) continue;
    const auto* scalar = static_cast<const XLA_FFI_Scalar*>(given.attrs[i]);
    if (given.types[i] != XLA_FFI_AttrType_SCALAR || scalar->dtype != dtype) break;
    return *static_cast<const T*>(scalar->value);
  }
  throw InvalidArgument("needs a scalar " + std::string(type_name) + " attribute " +
                        std::string(name));
}

class XlaThreadPool final : public ThreadPool {
 public:
  explicit XlaThreadPool(xla::ffi::ThreadPool& pool) : pool_(pool) {}
  int NumThreads() override { return static_cast<int>(pool_.num_threads()); }
  void Schedule(void (*task)(void*), void* argument) override {
    pool_.Schedule([=] { task(argument); });
  }

 private:
  xla::ffi::ThreadPool& pool_;
};

// Calls `body`, and turns what it throws into an error that names the target.
template <class Body>
xla::ffi::Error ReportingErrors(const char* target, const Body& body) {
  const auto failure = [&](xla::ffi::ErrorCode code, const char* what) {
    return xla::ffi::Error(code, std::string(target) + ": " + what);
  };
  try {
    body();
    return xla::ffi::Error::Success();
  } catch (const InvalidArgument& error) {
    return failure(xla::ffi::ErrorCode::kInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    return failure(xla::ffi::ErrorCode::kResourceExhausted, "out of memory for scratch space");
  } catch (const std::exception& error) {
    return failure(xla::ffi::ErrorCode::kInternal, error.what());
  }
}

}  // namespace jaxkernels
