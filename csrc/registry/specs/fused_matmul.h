// x = activation(alpha op(a) op(b) + beta c + bias), through cuBLASLt. CUDA only.
#pragma once

#include <cstdint>

#include "registry/target.h"

namespace jaxkernels {

// The values of the attributes `compute` and `activation`. Saved modules hold them.
enum class Compute : int64_t {
  kFloat16 = 0,
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kFloat32ViaFloat16 = 4,
  kFloat32ViaBfloat16 = 5,
  kFloat32ViaTf32 = 6,
};
enum class Activation : int64_t { kNone = 0, kRelu = 1, kGelu = 2 };

namespace fused_matmul {

enum Operand { kA, kB, kC, kBias, kAlpha, kBeta };

inline Compute ComputeOf(const Call& call) { return Compute{call.Find("compute").integer}; }
inline Activation ActivationOf(const Call& call) {
  return Activation{call.Find("activation").integer};
}

// An operand is left out by giving it no entries.
inline bool HasC(const Call& call) { return call.Size('u') > 0 && call.Size('v') > 0; }
inline bool HasBias(const Call& call) { return call.Size('w') > 0; }
inline bool ScalesOnDevice(const Call& call) { return call.Size('z') > 0; }

constexpr bool Allowed(DType operands, Compute compute, DType result) {
  switch (compute) {
    case Compute::kFloat16:
      return operands == DType::kFloat16 && result == operands;
    case Compute::kFloat64:
      return RealDType(operands) == DType::kFloat64 && result == operands;
    case Compute::kInt32:
      return operands == DType::kInt8 && result == DType::kInt32;
    case Compute::kFloat32:
      if (operands == DType::kFloat16 || operands == DType::kBfloat16) {
        return result == operands || result == DType::kFloat32;
      }
      [[fallthrough]];
    case Compute::kFloat32ViaFloat16:
    case Compute::kFloat32ViaBfloat16:
    case Compute::kFloat32ViaTf32:
      return RealDType(operands) == DType::kFloat32 && result == operands;
  }
  return false;
}

// The dtype of alpha and beta.
constexpr DType ScaleDType(Compute compute, DType result) {
  const bool half = result == DType::kFloat16 || result == DType::kBfloat16;
  return half && compute != Compute::kFloat16 ? DType::kFloat32 : result;
}

inline void CheckShapes(const Call& call) {
  const int m = call.Size('m'), n = call.Size('n');
  const bool transpose_a = call.Flag("transpose_a"), transpose_b = call.Flag("transpose_b");
  Require(call.Size(transpose_a ? 'q' : 'p') == m && call.Size(transpose_b ? 'r' : 's') == n &&
              call.Size(transpose_a ? 'p' : 'q') == call.Size(transpose_b ? 's' : 'r'),
          "op(a), op(b) and x must have shapes (m, k), (k, n) and (m, n)");
  Require((transpose_a || !call.Flag("conjugate_a")) && (transpose_b || !call.Flag("conjugate_b")),
          "only a transposed operand can be conjugated");
  Require(!HasC(call) || (call.Size('u') == m && call.Size('v') == n),
          "c must have the shape of x, or no entries");
  Require(!HasBias(call) || call.Size('w') == n, "bias must have n entries, or none");
  Require(call.Size('z') <= 1, "alpha and beta must have one entry, or none");
}

inline void CheckTypes(const Call& call) {
  const DType result = call.result_dtypes[0], scale = ScaleDType(ComputeOf(call), result);
  const Activation activation = ActivationOf(call);
  Require(Allowed(call.dtype, ComputeOf(call), result),
          "the dtypes of a and x do not go with the attribute compute");
  Require(call.operand_dtypes[kC] == result && call.operand_dtypes[kBias] == result,
          "c and bias must have the dtype of x");
  Require(call.operand_dtypes[kAlpha] == scale && call.operand_dtypes[kBeta] == scale,
          "alpha and beta must have the dtype in which x is accumulated");
  Require(activation >= Activation::kNone && activation <= Activation::kGelu,
          "activation must be 0 (none), 1 (relu) or 2 (gelu)");
  Require(IsComplex(result) ? activation == Activation::kNone
                            : call.Find("alpha_imag").real == 0 && call.Find("beta_imag").real == 0,
          "a complex x takes no activation, and a real one no complex alpha or beta");
  Require(result != DType::kInt32 ||
              (activation == Activation::kNone && !HasC(call) && !HasBias(call) &&
               !ScalesOnDevice(call) && call.Find("alpha_real").real == 1),
          "an integer product takes no c, bias or activation, and alpha must be the constant 1");
}

}  // namespace fused_matmul

inline constexpr Spec kFusedMatmul{
    "jaxkernels_fused_matmul",
    "shared a:(p,q), shared b:(r,s), shared c:any(u,v), shared bias:any(w), shared alpha:any(z), "
    "shared beta:any(z) -> x:any(m,n)",
    "transpose_a:bool, conjugate_a:bool, transpose_b:bool, conjugate_b:bool, compute:int64, "
    "activation:int64, alpha_real:float64, alpha_imag:float64, beta_real:float64, "
    "beta_imag:float64",
    [](const Call& call) {
      fused_matmul::CheckShapes(call);
      fused_matmul::CheckTypes(call);
    },
    "float16,bfloat16,float32,float64,complex64,complex128,int8"};

}  // namespace jaxkernels
