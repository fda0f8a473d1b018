// What cuBLASLt needs to run one product, made once for each problem and device.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <mutex>

#include "cuda/cublaslt/library.h"
#include "registry/dtype.h"

namespace jaxkernels::cublaslt {

constexpr cudaDataType TypeOf(DType dtype) {
  // In the order of DType.
  constexpr cudaDataType kTypes[] = {CUDA_R_32F,  CUDA_R_64F, CUDA_C_32F, CUDA_C_64F, CUDA_R_16F,
                                     CUDA_R_16BF, CUDA_R_8I,  CUDA_R_32I, CUDA_R_8U};
  return kTypes[static_cast<int>(dtype)];
}

// A batch of column-major matrices, as they are stored.
struct Layout {
  cudaDataType type;
  int64_t rows, columns;
  int64_t stride;          // Between members, in elements.
  uint32_t alignment;      // Of the first member, in bytes.
  int64_t leading = rows;  // Between columns.

  auto operator<=>(const Layout&) const = default;
};

// d = epilogue(alpha op(a) op(b) + beta c), in cuBLASLt's terms.
struct Problem {
  int device;
  int32_t batch;
  Layout a, b, c, d;
  cublasOperation_t op_a, op_b;
  cublasComputeType_t compute;
  cudaDataType scale_type;
  cublasLtPointerMode_t pointer_mode;
  cublasLtEpilogue_t epilogue;
  int64_t bias_stride;
  uint32_t bias_alignment;
  uint64_t workspace_bytes;

  auto operator<=>(const Problem&) const = default;
};

struct Pointers {
  const void *alpha, *a, *b, *beta, *c, *bias;
  void *d, *workspace;
};

// Several threads may run one plan.
class Plan {
 public:
  explicit Plan(const Problem& problem) : problem_(problem) {}

  // Enqueues the product. Returns false if it left out the epilogue, for want of a fused kernel.
  bool Run(const Pointers& pointers, cudaStream_t stream);

 private:
  struct Destroy {
    void operator()(cublasLtMatmulDesc_t) const;
    void operator()(cublasLtMatrixLayout_t) const;
    void operator()(cublasLtMatmulPreference_t) const;
  };
  template <class Pointer>
  using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, Destroy>;

  Owned<cublasLtMatrixLayout_t> Describe(const Layout& layout) const;
  void DescribeOperation(cublasLtEpilogue_t epilogue, const void* bias);
  cublasStatus_t ChooseAlgorithm();
  void Prepare(const void* bias);

  const Problem problem_;
  std::mutex mutex_;  // The bias's address is part of the operation's descriptor.
  bool ready_ = false, fused_ = false;
  cublasLtHandle_t handle_ = nullptr;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> a_, b_, c_, d_;
  cublasLtMatmulAlgo_t algorithm_;
};

// From a cache of the plans that were used last.
std::shared_ptr<Plan> PlanFor(const Problem& problem);

}  // namespace jaxkernels::cublaslt
