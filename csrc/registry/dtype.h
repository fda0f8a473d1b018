// The element types of buffers.
#pragma once

#include <string_view>

namespace jaxkernels {

enum class DType {
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kFloat16,
  kBfloat16,
  kInt8,
  kInt32,
  kUint8,
  kOther
};

inline constexpr std::string_view kDTypeNames[] = {
    "float32",  "float64", "complex64", "complex128", "float16",
    "bfloat16", "int8",    "int32",     "uint8",      "an unsupported type"};

constexpr std::string_view Name(DType dtype) { return kDTypeNames[static_cast<int>(dtype)]; }

constexpr int ByteSize(DType dtype) {
  constexpr int kSizes[] = {4, 8, 8, 16, 2, 2, 1, 4, 1, 0};
  return kSizes[static_cast<int>(dtype)];
}

// Whether a comma-separated list of names has this one.
constexpr bool IsListed(DType dtype, std::string_view names) {
  // Not `find`, which GCC cannot evaluate at compile time under UBSan.
  const std::string_view name = Name(dtype);
  for (size_t at = 0; at < names.size(); ++at) {
    const bool starts = at == 0 || names[at - 1] == ',' || names[at - 1] == ' ';
    if (starts && names.substr(at, name.size()) == name) return true;
  }
  return false;
}

constexpr DType RealDType(DType dtype) {
  if (dtype == DType::kComplex64) return DType::kFloat32;
  return dtype == DType::kComplex128 ? DType::kFloat64 : dtype;
}

constexpr bool IsComplex(DType dtype) { return RealDType(dtype) != dtype; }

constexpr DType ComplexDType(DType dtype) {
  if (dtype == DType::kFloat32) return DType::kComplex64;
  return dtype == DType::kFloat64 ? DType::kComplex128 : dtype;
}

}  // namespace jaxkernels
