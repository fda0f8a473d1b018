// The bundled OpenBLAS. Every call into it is made under a BlasLease.
#pragma once

#include <type_traits>

#include "algorithms/core/complex.h"

#define lapack_complex_float jaxkernels::Complex<float>
#define lapack_complex_double jaxkernels::Complex<double>
#include <cblas.h>
#include <lapacke.h>

namespace jaxkernels {

// Of four routines in the order s, d, c, z, the one for element type S.
template <class S, class Single, class Double, class SingleComplex, class DoubleComplex>
constexpr auto RoutineFor(Single s, Double d, SingleComplex c, DoubleComplex z) {
  if constexpr (std::is_same_v<S, float>) {
    return s;
  } else if constexpr (std::is_same_v<S, double>) {
    return d;
  } else if constexpr (std::is_same_v<S, Complex<float>>) {
    return c;
  } else {
    return z;
  }
}

// With LAPACK_COL_MAJOR, the _work forms go straight to LAPACK: no copy, check or allocation.
#define JK_LAPACK(S, name)                                                  \
  RoutineFor<S>(scipy_LAPACKE_s##name##_work, scipy_LAPACKE_d##name##_work, \
                scipy_LAPACKE_c##name##_work, scipy_LAPACKE_z##name##_work)
#define JK_BLAS(S, name) \
  RoutineFor<S>(scipy_cblas_s##name, scipy_cblas_d##name, scipy_cblas_c##name, scipy_cblas_z##name)

// CBLAS takes real scalars by value and complex ones by address.
template <class S>
auto BlasScalar(const S& value) {
  if constexpr (kIsComplex<S>) {
    return &value;
  } else {
    return value;
  }
}

}  // namespace jaxkernels
