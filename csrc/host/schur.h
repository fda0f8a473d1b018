// The Host kernels behind the Hessenberg, Schur and eig targets. The matrices must not be empty.
#pragma once

#include <cstdint>

#include "host/isa.h"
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
  bool scale = true;  // Whether balancing scales as well as permutes.
};

// A member of the batch in each lane.
template <Isa>
void HessenbergInLanes(const HessenbergProblem& problem, ThreadPool& pool);
template <Isa>
void SchurInLanes(const SchurProblem& problem, ThreadPool& pool);
template <Isa>
void EigInLanes(const EigProblem& problem, ThreadPool& pool);

void HessenbergWithLapack(const HessenbergProblem& problem, ThreadPool& pool);
void SchurWithLapack(const SchurProblem& problem, ThreadPool& pool);
void EigWithLapack(const EigProblem& problem, ThreadPool& pool);

// Whether the first member's eigenvectors are as good as a backward stable method makes them.
bool EigResidualsAreSmall(const EigProblem& problem, int blas_threads);

// For a finished member whose balancing may have spoilt its eigenvectors: measures their residuals
// and, if those are large, solves it again without scaling.
void RecheckEig(const EigProblem& problem, ThreadPool& pool, int64_t member, int blas_threads);

}  // namespace jaxkernels
