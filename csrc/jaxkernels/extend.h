// Makes a shared library of XLA FFI handlers that jaxkernels.extend.load_library and
// `jaxkernels-run --library` can load. Header-only C++17, for the host compiler or nvcc.
//
//   XLA_FFI_DEFINE_HANDLER(kSolve, Solve, xla::ffi::Ffi::Bind().Arg<...>()...);
//   JAXKERNELS_REGISTER(Host, "my_solve", kSolve, "(n,n),(n)->(n)", "float32", "shift:float64");
#ifndef JAXKERNELS_EXTEND_H_
#define JAXKERNELS_EXTEND_H_

#include <vector>

#include "jaxkernels/c_api.h"
#include "xla/ffi/api/ffi.h"

// Adds `handler`, an XLA_FFI_Handler*, to this library's table as the target `name` on `platform`
// (Host or CUDA). Use it at namespace scope, in any number of source files. Up to three string
// literals may follow the handler: the signature, the dtypes of the first operand, and the
// attributes. Python checks calls against them while it traces.
#define JAXKERNELS_REGISTER(platform, name, ...)                               \
  static const ::jaxkernels::internal::Row JAXKERNELS_ROW_NAME_(__COUNTER__) { \
    ::jaxkernels::internal::k##platform, name, __VA_ARGS__                     \
  }
#define JAXKERNELS_ROW_NAME_(number) JAXKERNELS_PASTE_(jaxkernels_row_, number)
#define JAXKERNELS_PASTE_(left, right) left##right

// Hidden, or the dynamic linker would give all such libraries in a process one table.
#pragma GCC visibility push(hidden)
namespace jaxkernels::internal {

constexpr char kHost[] = "Host";
constexpr char kCUDA[] = "CUDA";

inline std::vector<jaxkernels_target>& Table() {
  static auto* table = new std::vector<jaxkernels_target>;  // Outlives static destructors.
  return *table;
}

struct Row {
  Row(const char* platform, const char* name, XLA_FFI_Handler* handler, const char* signature = "",
      const char* dtypes = "", const char* attributes = "") {
    Table().push_back(
        {name, platform, dtypes, signature, attributes, reinterpret_cast<void*>(handler)});
  }
};

}  // namespace jaxkernels::internal
#pragma GCC visibility pop

#ifndef JAXKERNELS_DEFINES_LIBRARY_
// Weak, so that the linker keeps one of the source files' copies.
__attribute__((weak)) const jaxkernels_library* jaxkernels_get_library(void) {
  const auto& table = jaxkernels::internal::Table();
  static const jaxkernels_library library = {JAXKERNELS_ABI_VERSION, table.size(), table.data(),
                                             "built with jaxkernels/extend.h", nullptr};
  return &library;
}
#endif

#endif  // JAXKERNELS_EXTEND_H_
