// From a run-time dtype to a compile-time element type.
#pragma once

#include <stdexcept>

#include "algorithms/complex.h"
#include "registry/dtype.h"

namespace jaxkernels {

// Calls `body.template operator()<S>()`, where S is float, double or Complex of either.
template <class Body>
void WithElement(DType dtype, Body&& body) {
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

}  // namespace jaxkernels
