#include "host/fused/program.h"

#include <algorithm>
#include <string>

#include "host/fused/routine.h"

namespace jaxkernels::fused {

Program::Program(Reader plan, std::string_view image) : layout(plan) {
  const int64_t buffers = std::ssize(layout.buffer_bytes);
  first_written = std::min(layout.gave_up.value_or(buffers), layout.states.value_or(buffers));
  const int64_t entry = plan.Within("entry", 0, std::ssize(image) - 1);
  for (int64_t i = 0, count = plan.Length(); i < count; ++i) {
    try {
      owned_steps_.push_back(ReadStep(plan));
    } catch (const InvalidArgument& error) {
      throw InvalidArgument("step " + std::to_string(i) + ": " + error.what());
    }
    steps.push_back(owned_steps_.back().get());
    workspace_bytes = std::max(workspace_bytes, steps.back()->workspace_bytes);
  }
  Require(plan.done(), "the plan goes on after its last step");
  kernel = reinterpret_cast<Kernel>(code_.emplace(image).start() + entry);
}

std::shared_ptr<const Step> Program::ReadStep(Reader& plan) {
  const std::string_view kind = plan.Text();
  if (kind == "routine") return ReadRoutine(plan, layout);
  if (kind == "read") return ReadTransfer(plan, layout, Direction::kRead);
  if (kind == "write") {
    const auto transfer = ReadTransfer(plan, layout, Direction::kWrite);
    first_written = std::min(first_written, transfer->buffer);
    return transfer;
  }
  if (kind != "sum") throw InvalidArgument("there is no kind of step called " + std::string(kind));
  const auto sum = ReadSum(plan, layout);
  first_written = std::min(first_written, sum->buffer);
  if (sum->entries > 0) sums_.push_back(sum.get());
  return sum;
}

void Program::ClearSums(const Frame& frame) const {
  for (const Sum* sum : sums_) {
    auto* const rows = static_cast<std::byte*>(frame.buffers[sum->buffer]);
    memset(rows + frame.chunk * sum->row_bytes, 0, sum->row_bytes);
  }
}

}  // namespace jaxkernels::fused
