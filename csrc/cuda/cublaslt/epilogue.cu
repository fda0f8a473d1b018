#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/cublaslt/epilogue.h"
#include "cuda/runtime/launch.h"

namespace jaxkernels::cublaslt {
namespace {

constexpr int kThreads = 256;
constexpr int kBytesInFlight = 32;  // For each thread.

// (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which does not cancel where x is negative.
template <class Wide>
__device__ Wide Gelu(Wide x) {
  const Wide minus_two_u = Wide(-1.5957691216057308) * x * (1 + Wide(0.044715) * x * x);
  if constexpr (sizeof(Wide) == 4) {
    return __fdividef(x, 1 + __expf(minus_two_u));
  } else {
    return x / (1 + exp(minus_two_u));
  }
}

// A block takes consecutive elements of one member.
template <class T, class Wide>
__global__ void __launch_bounds__(kThreads) EpilogueKernel(Epilogue e, unsigned blocks_per_member) {
  constexpr int kEach = kBytesInFlight / sizeof(T);
  const int64_t member = blockIdx.x / blocks_per_member, size = e.rows * e.columns;
  const int64_t first = int64_t{blockIdx.x % blocks_per_member} * kThreads * kEach + threadIdx.x;
  T* x = static_cast<T*>(e.x) + member * size + first;
  const int64_t left = size - first;

  Wide values[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) values[i] = i * kThreads < left ? Wide(x[i * kThreads]) : 0;
  if (e.bias) {
    const T* bias = static_cast<const T*>(e.bias) + member * e.bias_stride;
    const int64_t advance = kThreads % e.columns;
    int64_t column = first % e.columns;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      values[i] += Wide(bias[column]);
      column += advance;
      if (column >= e.columns) column -= e.columns;
    }
  }
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    Wide value = values[i];
    if (e.activation == Activation::kRelu && value < 0) value = 0;
    if (e.activation == Activation::kGelu) value = Gelu(value);
    if (i * kThreads < left) x[i * kThreads] = T(value);
  }
}

template <class T, class Wide>
void Start(const Call& call, const Epilogue& e) {
  const int64_t blocks = CeilDiv(e.rows * e.columns, kThreads * kBytesInFlight / sizeof(T));
  Launch(EpilogueKernel<T, Wide>, call, {blocks * e.batch, kThreads}, e,
         static_cast<unsigned>(blocks));
}

}  // namespace

void Apply(const Call& call, Epilogue epilogue) {
  if (!epilogue.bias && epilogue.activation == Activation::kNone) return;
  const DType dtype = call.result_dtypes[0];
  if (IsComplex(dtype)) {  // There is only a bias, so the parts are independent.
    epilogue.columns *= 2;
    epilogue.bias_stride *= 2;
  }
  if (epilogue.bias_stride == 0) {
    epilogue.rows *= epilogue.batch;
    epilogue.batch = 1;
  }
  switch (RealDType(dtype)) {
    case DType::kFloat16:
      return Start<__half, float>(call, epilogue);
    case DType::kBfloat16:
      return Start<__nv_bfloat16, float>(call, epilogue);
    case DType::kFloat32:
      return Start<float, float>(call, epilogue);
    default:
      return Start<double, double>(call, epilogue);
  }
}

}  // namespace jaxkernels::cublaslt
