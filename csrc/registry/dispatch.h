// From a call to a compile-time element type, and to a checked plan.
#pragma once

#include <stdexcept>
#include <string>

#include "algorithms/core/plan.h"
#include "registry/target.h"

namespace jaxkernels::inline JK_ISA {

// Returns `body.template operator()<S>()`, where S is float, double or Complex of either.
template <class Body>
auto WithElement(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::kFloat32:
      return body.template operator()<float>();
    case DType::kFloat64:
      return body.template operator()<double>();
    case DType::kComplex64:
      return body.template operator()<Complex<float>>();
    case DType::kComplex128:
      return body.template operator()<Complex<double>>();
    default:
      throw std::logic_error("not a floating-point dtype");
  }
}

template <class S>
inline constexpr DType kDTypeOf =
    sizeof(RealOf<S>) == 4 ? (kIsComplex<S> ? DType::kComplex64 : DType::kFloat32)
                           : (kIsComplex<S> ? DType::kComplex128 : DType::kFloat64);

// The same, compiled only for the dtypes that the target lists.
template <const Spec& kSpec, class Body>
void WithElementOf(DType dtype, Body&& body) {
  WithElement(dtype, [&]<class S>() {
    if constexpr (IsListed(kDTypeOf<S>, kSpec.dtypes)) body.template operator()<S>();
  });
}

// What an operation has asked of its plan. Throws if that cannot be had.
template <class T>
const Needs<RealOf<T>>& CheckedNeeds(Plan<T>& plan) {
  const Needs<RealOf<T>>& needs = plan.Finish();
  if (needs.mistake) throw std::logic_error(std::string("the operation ") + needs.mistake);
  Require(!needs.too_large, "the matrices are too large: an array holds fewer than 2^31 numbers");
  return needs;
}

}  // namespace jaxkernels::inline JK_ISA
