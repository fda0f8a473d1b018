// cuSOLVER in place of our own sequence of launches, for a few very large matrices. Under jit those
// go to stock JAX, so this serves saved modules.
#pragma once

#include "cuda/blocked/wave.h"
#include "cuda/cusolver/library.h"
#include "cuda/handlers/choices.h"

namespace jaxkernels::blocked {

struct Vendor {
  cusolver::Task task;
  int work_entries;

  // Runs the task on each member of `a`, which is dense, and returns their `info`.
  template <class S, class More>
  const int32_t* Run(Wave& wave, const Stack<S>& a, const Stack<More>& more) const {
    const Stack<S> work = wave.Scratch<S>(1, work_entries);
    int32_t* const info = wave.Scratch<int32_t>(1, 1).data;
    for (int member = 0; member < wave.count(); ++member) {
      cusolver::Run(wave.call(), task, a.data + member * a.pitch, more.data + member * more.pitch,
                    work.data, work_entries, info + member);
    }
    return info;
  }
};

// Like ForEachWave, for run(wave, vendor). `vendor` is null unless cuSOLVER should serve the call,
// can, and has room in the workspace.
template <class Run>
bool ForEachWave(const Call& call, const cusolver::Task& task, const Run& run) {
  const int order = std::min(task.m, task.n);
  const bool faster = WantedKernels() != "blocked" && order > tuning::kLargestOrder &&
                      (call.batch - 1) * tuning::kOrderForEachVendorCall[task.routine] <= order;
  // A module may be saved where there is no GPU to ask, so this has to be ample.
  const int64_t estimate =
      (task.routine == task.kEigh ? 5 : 1) * int64_t{task.m} * task.n + tuning::kSpareVendorEntries;
  if (estimate <= INT_MAX && (WantedKernels() == "cusolver" ? order > 0 : faster)) {
    if (const auto entries =
            call.forecast ? std::optional<int>(estimate) : cusolver::WorkEntries(call, task)) {
      const Vendor vendor{task, *entries};
      if (ForEachWave(call, [&](const Wave& wave) { run(wave, &vendor); })) return true;
    }
  }
  return ForEachWave(call, [&](const Wave& wave) { run(wave, nullptr); });
}

}  // namespace jaxkernels::blocked
