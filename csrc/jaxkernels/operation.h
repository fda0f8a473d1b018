// Batched kernels for Host and CUDA from one algorithm. docs/extending.md lists the names that it
// may use; the others that this header brings are not public. Add the source file to a library with
// jaxkernels_add_operations in CMake, which compiles it for each instruction set and for CUDA.
#ifndef JAXKERNELS_OPERATION_H_
#define JAXKERNELS_OPERATION_H_

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"

// Goes before Run, and before every function that it calls.
#define JAXKERNELS_INLINE JK_INLINE

// Registers the class template `Operation` as a target. Use it outside any namespace. String
// literals follow: the target's name, its signature, and optionally its attributes and dtypes.
#define JAXKERNELS_REGISTER_OPERATION(Operation, ...)                                \
  namespace jaxkernels::users {                                                      \
  inline constexpr Spec k##Operation = ::jaxkernels::internal::Declare(__VA_ARGS__); \
  }                                                                                  \
  JK_REGISTER_OPERATION(users::k##Operation, ::Operation)

#define JK_UNIQUE_NAME(number) JK_PASTE(registration_, number)
#define JK_PASTE(left, right) left##right

// The same for a Spec that has been declared.
#if defined(JK_GPU)
#include "cuda/runtime/driver.h"
#define JK_REGISTER_OPERATION(spec, Operation)                              \
  namespace jaxkernels {                                                    \
  static const Registration JK_UNIQUE_NAME(__COUNTER__){                    \
      spec, [](const Call& call) { RunOperation<spec, Operation>(call); }}; \
  }                                                                         \
  static_assert(true)
#else
#include "host/lanes/driver.h"
// Only the scalar copy registers: another's static initialiser could use instructions that the
// processor lacks.
#if JK_VECTOR_BYTES == 0
#define JK_REGISTER_ONCE(spec) \
  static const Registration JK_UNIQUE_NAME(__COUNTER__){spec, RunAlwaysInLanes<spec>};
#else
#define JK_REGISTER_ONCE(spec)
#endif
#define JK_REGISTER_OPERATION(spec, Operation)    \
  namespace jaxkernels {                          \
  template <>                                     \
  void RunInLanes<kIsa, spec>(const Call& call) { \
    RunOperation<spec, Operation>(call);          \
  }                                               \
  JK_REGISTER_ONCE(spec)                          \
  }                                               \
  static_assert(true)
#endif

namespace jaxkernels::internal {

constexpr Spec Declare(const char* name, const char* signature, const char* attributes = "",
                       const char* dtypes = kInexactDTypes) {
  return {name, signature, attributes, nullptr, dtypes};
}

}  // namespace jaxkernels::internal

#endif  // JAXKERNELS_OPERATION_H_
