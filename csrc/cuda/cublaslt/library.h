// cuBLASLt, loaded at first use: the other CUDA targets work without it.
#pragma once

#include <cublasLt.h>

namespace jaxkernels::cublaslt {

bool IsInstalled();

// Returns the address of one of the library's functions, or throws if it cannot be loaded.
void* FindSymbol(const char* name);

// Throws, with the call's name and cuBLAS's own text, unless `status` is success.
void Check(cublasStatus_t status, const char* call);

template <class Pointer>
class Function;

template <class Result, class... Params>
class Function<Result (*)(Params...)> {
 public:
  explicit Function(const char* name)
      : name_(name), address_(reinterpret_cast<Result (*)(Params...)>(FindSymbol(name))) {}

  Result Unchecked(Params... args) const { return address_(args...); }
  void operator()(Params... args) const { Check(address_(args...), name_); }

 private:
  const char* name_;
  Result (*address_)(Params...);
};

// The functions that we call, named without their prefix.
struct Library {
#define JK_FUNCTION(name) \
  Function<decltype(&cublasLt##name)> name { "cublasLt" #name }
  JK_FUNCTION(Create);
  JK_FUNCTION(GetStatusName);
  JK_FUNCTION(GetStatusString);
  JK_FUNCTION(Matmul);
  JK_FUNCTION(MatmulAlgoGetHeuristic);
  JK_FUNCTION(MatmulDescCreate);
  JK_FUNCTION(MatmulDescDestroy);
  JK_FUNCTION(MatmulDescSetAttribute);
  JK_FUNCTION(MatmulPreferenceCreate);
  JK_FUNCTION(MatmulPreferenceDestroy);
  JK_FUNCTION(MatmulPreferenceSetAttribute);
  JK_FUNCTION(MatrixLayoutCreate);
  JK_FUNCTION(MatrixLayoutDestroy);
  JK_FUNCTION(MatrixLayoutSetAttribute);
#undef JK_FUNCTION
};

const Library& Lt();

// The handle for `device`, which must be the current one.
cublasLtHandle_t Handle(int device);

}  // namespace jaxkernels::cublaslt
