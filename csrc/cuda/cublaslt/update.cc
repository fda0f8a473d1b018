#include "cuda/cublaslt/update.h"

#include <optional>

#include "cuda/cublaslt/plan.h"
#include "cuda/runtime/device.h"
#include "registry/dispatch.h"

namespace jaxkernels::cublaslt {
namespace {

struct Operand {
  Layout layout;
  cublasOperation_t operation;
};

// Columns must be contiguous, or else rows, and only then can it be conjugated.
template <class S>
std::optional<Operand> Describe(const Strided& x, int rows, int columns) {
  constexpr cudaDataType kType = TypeOf(kDTypeOf<S>);
  const bool conjugate = kIsComplex<S> && x.conjugate;
  const uintptr_t offsets = reinterpret_cast<uintptr_t>(x.data) | x.pitch * sizeof(S) | 16;
  const auto alignment = static_cast<uint32_t>(offsets & -offsets);
  if (x.row_stride == 1 && x.column_stride >= rows && !conjugate) {
    return Operand{{kType, rows, columns, x.pitch, alignment, x.column_stride}, CUBLAS_OP_N};
  }
  if (x.column_stride != 1 || x.row_stride < columns) return std::nullopt;
  return Operand{{kType, columns, rows, x.pitch, alignment, x.row_stride},
                 conjugate ? CUBLAS_OP_C : CUBLAS_OP_T};
}

template <class S>
bool Try(const Call& call, const Update& update) {
  const auto a = Describe<S>(update.a, update.m, update.k);
  const auto b = Describe<S>(update.b, update.k, update.n);
  const auto c = Describe<S>(update.c, update.m, update.n);
  if (!a || !b || !c || c->operation != CUBLAS_OP_N || !IsInstalled()) return false;
  int device;
  CheckCuda(cudaGetDevice(&device), "finding the GPU");
  const Problem problem{.device = device,
                        .batch = update.count,
                        .a = a->layout,
                        .b = b->layout,
                        .c = c->layout,
                        .d = c->layout,
                        .op_a = a->operation,
                        .op_b = b->operation,
                        .compute = sizeof(RealOf<S>) == 4 ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F,
                        .scale_type = c->layout.type,
                        .pointer_mode = CUBLASLT_POINTER_MODE_HOST,
                        .epilogue = CUBLASLT_EPILOGUE_DEFAULT,
                        .bias_stride = 0,
                        .bias_alignment = 0,
                        .workspace_bytes = 0};
  const S alpha = FromParts<S>(update.subtracts ? -1 : 1), beta = FromParts<S>(update.subtracts);
  const Pointers pointers{.alpha = &alpha,
                          .a = update.a.data,
                          .b = update.b.data,
                          .beta = &beta,
                          .c = update.c.data,
                          .bias = nullptr,
                          .d = update.c.data,
                          .workspace = nullptr};
  PlanFor(problem)->Run(pointers, static_cast<cudaStream_t>(call.stream));
  return true;
}

}  // namespace

bool TryUpdate(const Call& call, DType dtype, const Update& update) {
  return WithElement(dtype, [&]<class S>() { return Try<S>(call, update); });
}

}  // namespace jaxkernels::cublaslt
