// The handler of jaxkernels_fused_matmul: cuts a call into products that cuBLASLt takes.
#include "registry/specs/fused_matmul.h"

#include <cuda_fp16.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>
#include <numeric>

#include "cuda/cublaslt/epilogue.h"
#include "cuda/cublaslt/plan.h"
#include "cuda/runtime/launch.h"

namespace jaxkernels::cublaslt {
namespace {

using namespace fused_matmul;

constexpr size_t kFullAlignment = 256;
// Kernels may load a bias in vectors of this many bytes, and no preference tells them not to.
constexpr int64_t kBiasAlignment = 16;
constexpr int64_t kLargestBatch = 65535;
// Every chunk then starts as well aligned as the first, and the full ones share a plan.
constexpr int64_t kChunk = kLargestBatch / kFullAlignment * kFullAlignment;

// In the order of Compute.
constexpr cublasComputeType_t kComputeTypes[] = {
    CUBLAS_COMPUTE_16F,          CUBLAS_COMPUTE_32F,          CUBLAS_COMPUTE_64F,
    CUBLAS_COMPUTE_32I,          CUBLAS_COMPUTE_32F_FAST_16F, CUBLAS_COMPUTE_32F_FAST_16BF,
    CUBLAS_COMPUTE_32F_FAST_TF32};

// A constant alpha or beta, in the scale type.
class HostScalar {
 public:
  HostScalar(DType dtype, double real, double imag) {
    if (dtype == DType::kFloat16) {
      Store<__half>(real, imag);
    } else if (dtype == DType::kInt32) {
      Store<int32_t>(real, imag);
    } else if (RealDType(dtype) == DType::kFloat32) {
      Store<float>(real, imag);
    } else {
      Store<double>(real, imag);
    }
  }
  const void* address() const { return bytes_; }

 private:
  template <class T>
  void Store(double real, double imag) {
    const T parts[] = {static_cast<T>(real), static_cast<T>(imag)};
    std::memcpy(bytes_, parts, sizeof parts);
  }
  alignas(16) char bytes_[16];
};

// A buffer from some member of the batch on.
struct View {
  char* data;
  cudaDataType type;
  int64_t rows, columns;
  int64_t stride;  // Between members, in elements.

  View(const Buffer& buffer, DType dtype, int64_t rows, int64_t columns, int64_t member)
      : data(buffer.As<char>() + buffer.Entry(member) * rows * columns * ByteSize(dtype)),
        type(TypeOf(dtype)),
        rows(rows),
        columns(columns),
        stride(buffer.repeats == 1 && buffer.count > 1 ? buffer.step * rows * columns : 0) {}

  bool IsDense() const { return stride == rows * columns; }
  uint32_t Alignment() const { return std::gcd(reinterpret_cast<uintptr_t>(data), kFullAlignment); }
  // Read in column-major order, a row-major matrix is its transpose.
  Layout Transposed() const { return {type, columns, rows, stride, Alignment()}; }
};

bool IsGiven(const Call& call, int operand) {
  return operand == kC      ? HasC(call)
         : operand == kBias ? HasBias(call)
                            : operand <= kB || ScalesOnDevice(call);
}

// The batch falls into runs of this many members, in which each operand has one stride.
int64_t RunLength(const Call& call) {
  int64_t length = call.batch;
  for (int operand = kA; operand <= kBeta; ++operand) {
    const Buffer& buffer = call.operands[operand];
    if (!IsGiven(call, operand) || buffer.count == 1) continue;
    // A product has one alpha and one beta.
    const bool strided = buffer.repeats == 1 && operand < kAlpha;
    length = std::gcd(length, strided ? buffer.count : buffer.repeats);
  }
  return length;
}

cublasOperation_t Operation(const Call& call, const char* transpose, const char* conjugate) {
  if (!call.Flag(transpose)) return CUBLAS_OP_N;
  return call.Flag(conjugate) && IsComplex(call.dtype) ? CUBLAS_OP_C : CUBLAS_OP_T;
}

// The epilogue to ask cuBLASLt for. What it lacks is left to our own pass.
cublasLtEpilogue_t FusedEpilogue(const Call& call, const View& bias) {
  // Its gelu is off by 5e-6 in float32 and 3e-10 in float64, so it serves only where precision has
  // already been traded for speed. Its relu can turn NaN into 0, and never serves.
  const Compute compute = ComputeOf(call);
  const Activation activation = ActivationOf(call);
  const bool full_precision =
      compute == Compute::kFloat64 ||
      (compute == Compute::kFloat32 && call.result_dtypes[0] == DType::kFloat32);
  const int64_t bias_step = bias.stride * ByteSize(call.result_dtypes[0]);
  const bool misaligned = HasBias(call) && (bias.Alignment() | bias_step) % kBiasAlignment != 0;
  if (IsComplex(call.dtype) || misaligned || (full_precision && activation != Activation::kNone)) {
    return CUBLASLT_EPILOGUE_DEFAULT;
  }
  if (activation == Activation::kGelu) {
    return HasBias(call) ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  }
  return HasBias(call) ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// Multiplies at most `count` members of one run, from `first` on. Returns how many it took.
int64_t MultiplySome(const Call& call, int64_t first, int64_t count) {
  const DType result = call.result_dtypes[0], scale = ScaleDType(ComputeOf(call), result);
  const int64_t m = call.Size('m'), n = call.Size('n');
  View a(call.operands[kA], call.dtype, call.Size('p'), call.Size('q'), first);
  View b(call.operands[kB], call.dtype, call.Size('r'), call.Size('s'), first);
  View x(call.results[0], result, m, n, first);
  View c = HasC(call) ? View(call.operands[kC], result, m, n, first) : x;
  const View bias(call.operands[kBias], result, 1, call.Size('w'), first);

  // Members that share b are the rows of one tall product.
  const bool stacks =
      b.stride == 0 && bias.stride == 0 && !call.Flag("transpose_a") && a.IsDense() && c.IsDense();
  if (stacks) {
    count = std::min(count, INT_MAX / m);
    a.rows = c.rows = x.rows = count * m;
  } else if (count > kLargestBatch) {
    count = kChunk;
  }
  const int32_t batch = stacks ? 1 : static_cast<int32_t>(count);
  if (batch == 1) a.stride = b.stride = c.stride = x.stride = 0;

  void* workspace = call.workspace;
  size_t workspace_bytes = call.workspace_bytes;
  if (!std::align(kFullAlignment, 1, workspace, workspace_bytes)) {
    workspace = nullptr;
    workspace_bytes = 0;
  }
  int device;
  CheckCuda(cudaGetDevice(&device), "finding the GPU");
  const bool on_device = ScalesOnDevice(call);
  // cuBLASLt forms the transpose of x, so a and b change places.
  const Problem problem{
      .device = device,
      .batch = batch,
      .a = b.Transposed(),
      .b = a.Transposed(),
      .c = c.Transposed(),
      .d = x.Transposed(),
      .op_a = Operation(call, "transpose_b", "conjugate_b"),
      .op_b = Operation(call, "transpose_a", "conjugate_a"),
      .compute = kComputeTypes[static_cast<int>(ComputeOf(call))],
      .scale_type = TypeOf(scale),
      .pointer_mode = on_device ? CUBLASLT_POINTER_MODE_DEVICE : CUBLASLT_POINTER_MODE_HOST,
      .epilogue = FusedEpilogue(call, bias),
      .bias_stride = bias.stride,
      .bias_alignment = HasBias(call) ? bias.Alignment() : 0,
      .workspace_bytes = workspace_bytes};

  const HostScalar alpha(scale, call.Find("alpha_real").real, call.Find("alpha_imag").real);
  const HostScalar beta =
      HasC(call) ? HostScalar(scale, call.Find("beta_real").real, call.Find("beta_imag").real)
                 : HostScalar(scale, 0, 0);
  const auto scalar = [&](Operand operand, const HostScalar& constant) -> const void* {
    return on_device ? View(call.operands[operand], scale, 1, 1, first).data : constant.address();
  };
  const Pointers pointers{.alpha = scalar(kAlpha, alpha),
                          .a = b.data,
                          .b = a.data,
                          .beta = scalar(kBeta, beta),
                          .c = c.data,
                          .bias = HasBias(call) ? bias.data : nullptr,
                          .d = x.data,
                          .workspace = workspace};
  if (!PlanFor(problem)->Run(pointers, static_cast<cudaStream_t>(call.stream))) {
    Apply(call, {x.data, count, m, n, pointers.bias, bias.stride, ActivationOf(call)});
  } else if (ActivationOf(call) == Activation::kRelu) {
    Apply(call, {x.data, count, m, n, nullptr, 0, Activation::kRelu});
  }
  return count;
}

void Multiply(const Call& call) {
  if (call.forecast) return;  // Any workspace will do, and more may let cuBLASLt be faster.
  if (call.Size('m') == 0 || call.Size('n') == 0) return;
  Require(call.Size('p') > 0 && call.Size('q') > 0, "op(a) must have at least one column");
  const int64_t run = RunLength(call);
  for (int64_t first = 0; first < call.batch;) {
    first += MultiplySome(call, first, run - first % run);
  }
}

const Registration registration(kFusedMatmul, Multiply);

}  // namespace
}  // namespace jaxkernels::cublaslt
