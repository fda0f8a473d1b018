// LAPACK behind the Hessenberg, Schur and eig targets. The matrices must not be empty.
#pragma once

#include <cstdint>

#include "registry/call.h"

namespace jaxkernels {

struct HessenbergProblem {
  DType dtype;
  int64_t batch;
  int n;
  const void* a;
  void* h;
  void* tau;
};

struct SchurProblem {
  DType dtype;
  int64_t batch;
  int n;
  bool with_vectors;
  const void* a;
  void* t;
  void* z;
  int32_t* status;
};

// The values and vectors are complex, whatever `dtype` is.
struct EigProblem {
  DType dtype;
  int64_t batch;
  int n;
  bool with_left, with_right;
  const void* a;
  void* values;
  void* left;
  void* right;
  int32_t* status;
};

void HessenbergWithLapack(const HessenbergProblem& problem, ThreadPool& pool);
void SchurWithLapack(const SchurProblem& problem, ThreadPool& pool);
void EigWithLapack(const EigProblem& problem, ThreadPool& pool);

}  // namespace jaxkernels
