// Declaring a target and adding it to its library's table.
#pragma once

#include <string>

#include "registry/call.h"

namespace jaxkernels {

inline constexpr char kInexactDTypes[] = "float32,float64,complex64,complex128";

// What Host and CUDA have in common. Saved modules depend on all of it, so once released it is
// fixed. docs/targets.md gives the grammar of `signature`.
struct Spec {
  const char* name;
  const char* signature;
  const char* attributes = "";
  void (*check)(const Call&) = nullptr;  // For relations that the signature cannot state.
  const char* dtypes = kInexactDTypes;
};

enum class Platform { kHost, kCuda };

#if defined(JK_GPU) || defined(__CUDACC__)
#define JK_THIS_PLATFORM Platform::kCuda
#else
#define JK_THIS_PLATFORM Platform::kHost
#endif

// A static instance registers one target.
struct Registration {
  Registration(const Spec& spec, void (*run)(const Call&), Platform platform = JK_THIS_PLATFORM);
  // For a target that no signature describes: `handler` is an XLA_FFI_Handler* that checks its own
  // calls, and the strings in `spec` are only for people.
  Registration(const Spec& spec, void* handler, Platform platform = JK_THIS_PLATFORM);
};

// Each library defines this once, for jaxkernels_library::state. If it throws, the library is
// reported as unusable.
std::string DescribeLibrary();

}  // namespace jaxkernels
