#include "cuda/cublaslt/plan.h"

#include <cuda_runtime.h>

#include <algorithm>
#include <map>

#include "cuda/runtime/launch.h"

namespace jaxkernels::cublaslt {
namespace {

constexpr size_t kMostPlans = 256;

template <class Setter, class Descriptor, class Attribute, class Value>
void Set(const Setter& setter, const Descriptor& descriptor, Attribute attribute, Value value) {
  setter(descriptor.get(), attribute, &value, sizeof value);
}

// Lets cuBLASLt set itself up while this thread is capturing a command buffer.
class RelaxedCapture {
 public:
  RelaxedCapture() {
    CheckCuda(cudaThreadExchangeStreamCaptureMode(&mode_), "relaxing the capture mode");
  }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class PlanCache {
 public:
  // A new plan is prepared when it is first run, so that other threads need not wait here.
  std::shared_ptr<Plan> Get(const Problem& problem) {
    const std::lock_guard lock(mutex_);
    auto found = entries_.find(problem);
    if (found == entries_.end()) {
      if (entries_.size() == kMostPlans) {
        entries_.erase(std::ranges::min_element(
            entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
      }
      found = entries_.emplace(problem, Entry{std::make_shared<Plan>(problem)}).first;
    }
    found->second.last_use = ++clock_;
    return found->second.plan;
  }

 private:
  struct Entry {
    std::shared_ptr<Plan> plan;
    uint64_t last_use = 0;
  };

  std::mutex mutex_;
  std::map<Problem, Entry> entries_;
  uint64_t clock_ = 0;
};

}  // namespace

void Plan::Destroy::operator()(cublasLtMatmulDesc_t operation) const {
  Lt().MatmulDescDestroy.Unchecked(operation);
}
void Plan::Destroy::operator()(cublasLtMatrixLayout_t layout) const {
  Lt().MatrixLayoutDestroy.Unchecked(layout);
}
void Plan::Destroy::operator()(cublasLtMatmulPreference_t preference) const {
  Lt().MatmulPreferenceDestroy.Unchecked(preference);
}

Plan::Owned<cublasLtMatrixLayout_t> Plan::Describe(const Layout& layout) const {
  cublasLtMatrixLayout_t created;
  Lt().MatrixLayoutCreate(&created, layout.type, layout.rows, layout.columns, layout.leading);
  Owned<cublasLtMatrixLayout_t> described(created);
  const auto& setter = Lt().MatrixLayoutSetAttribute;
  Set(setter, described, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, problem_.batch);
  Set(setter, described, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.stride);
  return described;
}

void Plan::DescribeOperation(cublasLtEpilogue_t epilogue, const void* bias) {
  cublasLtMatmulDesc_t created;
  Lt().MatmulDescCreate(&created, problem_.compute, problem_.scale_type);
  operation_.reset(created);
  const auto& setter = Lt().MatmulDescSetAttribute;
  Set(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSA, problem_.op_a);
  Set(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSB, problem_.op_b);
  Set(setter, operation_, CUBLASLT_MATMUL_DESC_POINTER_MODE, problem_.pointer_mode);
  Set(setter, operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  if (epilogue & CUBLASLT_EPILOGUE_BIAS) {
    // The heuristic reads the bias's alignment off its address.
    Set(setter, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    Set(setter, operation_, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, problem_.bias_stride);
  }
}

cublasStatus_t Plan::ChooseAlgorithm() {
  cublasLtMatmulPreference_t created;
  Lt().MatmulPreferenceCreate(&created);
  const Owned<cublasLtMatmulPreference_t> preference(created);
  const auto& setter = Lt().MatmulPreferenceSetAttribute;
  Set(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, problem_.workspace_bytes);
  // The other ways of splitting the sum round its parts to the result's type.
  Set(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  Set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem_.a.alignment);
  Set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem_.b.alignment);
  Set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem_.c.alignment);
  Set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem_.d.alignment);

  // Timing several candidates would synchronise the stream, so the first one is taken.
  cublasLtMatmulHeuristicResult_t best;
  int found = 0;
  const cublasStatus_t status =
      Lt().MatmulAlgoGetHeuristic.Unchecked(handle_, operation_.get(), a_.get(), b_.get(), c_.get(),
                                            d_.get(), preference.get(), 1, &best, &found);
  if (status != CUBLAS_STATUS_SUCCESS) return status;
  if (found == 0 || best.workspaceSize > problem_.workspace_bytes)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  algorithm_ = best.algo;
  return best.state;
}

void Plan::Prepare(const void* bias) {
  handle_ = Handle(problem_.device);
  a_ = Describe(problem_.a);
  b_ = Describe(problem_.b);
  c_ = Describe(problem_.c);
  d_ = Describe(problem_.d);
  DescribeOperation(problem_.epilogue, bias);
  fused_ =
      problem_.epilogue != CUBLASLT_EPILOGUE_DEFAULT && ChooseAlgorithm() == CUBLAS_STATUS_SUCCESS;
  if (!fused_) {
    DescribeOperation(CUBLASLT_EPILOGUE_DEFAULT, nullptr);
    Check(ChooseAlgorithm(), "cublasLtMatmulAlgoGetHeuristic");
  }
  ready_ = true;
}

bool Plan::Run(const Pointers& pointers, cudaStream_t stream) {
  const std::lock_guard lock(mutex_);
  const RelaxedCapture relaxed;
  if (!ready_) Prepare(pointers.bias);
  if (fused_ && (problem_.epilogue & CUBLASLT_EPILOGUE_BIAS)) {
    Set(Lt().MatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointers.bias);
  }
  Lt().Matmul(handle_, operation_.get(), pointers.alpha, pointers.a, a_.get(), pointers.b, b_.get(),
              pointers.beta, pointers.c, c_.get(), pointers.d, d_.get(), &algorithm_,
              pointers.workspace, problem_.workspace_bytes, stream);
  return fused_;
}

std::shared_ptr<Plan> PlanFor(const Problem& problem) {
  static auto* const cache = new PlanCache;  // XLA's threads may outlive static destructors.
  return cache->Get(problem);
}

}  // namespace jaxkernels::cublaslt
