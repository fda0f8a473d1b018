// The Host kernels behind the Fourier, cosine and sine transforms.
#pragma once

#include <memory>

#include "algorithms/steps/fft/plan.h"
#include "host/tuning.h"
#include "registry/call.h"

namespace jaxkernels::fft {

template <class Scalar>
Plan<Scalar> MakePlan(int64_t points, Signal signal);

// The same from the cache. Any thread may call it, and a plan outlives its eviction while in use.
template <class Scalar>
std::shared_ptr<const Plan<Scalar>> FindPlan(int64_t points, Signal signal);

enum class Kind { kComplex, kFromReal, kToReal };

// Transforms along one axis.
template <class Scalar>
struct Pass {
  Kind kind;
  const Plan<Scalar>* plan;
  const Scalar* from;
  Scalar* to;      // May be `from` for a complex transform.
  int64_t lines;   // How many transforms.
  int64_t length;  // Of each, on its real side if it has one.
  int64_t stride;  // The product of the later axes' lengths. It is 1 for a real transform.
  bool inverse;
  Scalar scale;
};

// The same for cosines and sines.
template <class Scalar>
struct CosinePass {
  const Plan<Scalar>* plan;
  const Scalar* from;
  Scalar* to;
  int64_t lines, stride;
  Cosines<Scalar> kind;
};

template <Isa>
void RunInLanes(ThreadPool& threads, const CosinePass<float>& pass);
template <Isa>
void RunInLanes(ThreadPool& threads, const CosinePass<double>& pass);
template <Isa>
void RunInLanes(ThreadPool& threads, const Pass<float>& pass);
template <Isa>
void RunInLanes(ThreadPool& threads, const Pass<double>& pass);

}  // namespace jaxkernels::fft
