// Asking a CUDA handler what a call would need, by letting it go through the motions.
#include <string>

#include "jaxkernels/c_api.h"
#include "registry/lookup.h"

namespace jaxkernels {
namespace {

void Rehearse(const jaxkernels_cuda_call& given, Forecast& forecast) {
  const DeclaredTarget* const target = FindTarget(given.target, Platform::kCuda);
  if (!target) return;  // It has a handler of its own, which we cannot ask.
  Call call;
  call.forecast = &forecast;
  target->signature.Assume(given.dtype, given.batch, given.sizes, call);
  for (const auto& [name, type] : target->signature.attributes()) {
    const double value = given.attributes[call.num_attributes];
    const bool real = type == Signature::AttributeType::kFloat64;
    // The largest integers round up to 2^63.
    const int64_t integer = real ? 0 : value < 0x1p63 ? static_cast<int64_t>(value) : INT64_MAX;
    call.attributes[call.num_attributes++] = {name, integer, real ? value : 0};
  }
  if (target->spec.check) target->spec.check(call);
  target->run(call);
}

}  // namespace
}  // namespace jaxkernels

jaxkernels_cuda_needs jaxkernels_get_cuda_needs(const jaxkernels_cuda_call* call) {
  thread_local jaxkernels::Forecast forecast;
  thread_local std::string error;
  forecast = {call->portable != 0, 0, {}, nullptr};
  error.clear();
  try {
    jaxkernels::Rehearse(*call, forecast);
  } catch (const std::exception& failure) {
    error = failure.what();
  }
  const auto or_null = [](const std::string& text) {
    return text.empty() ? nullptr : text.c_str();
  };
  return {forecast.workspace_bytes, or_null(forecast.limit), or_null(error), forecast.method};
}
