// A kernel and its steps, checked and ready to run on any number of threads.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "host/fused/code.h"
#include "host/fused/layout.h"
#include "host/fused/transfer.h"

namespace jaxkernels::fused {

struct Program {
  // `plan` starts after its fingerprint. Throws InvalidArgument.
  Program(Reader plan, std::string_view image);

  // Sets the frame's members to those of `group`.
  void Aim(Frame& frame, int64_t group) const {
    frame.first = group * layout.width;
    frame.members = std::min<int64_t>(layout.width, layout.batch - frame.first);
  }

  // Zeroes the rows of partial sums of the frame's chunk.
  void ClearSums(const Frame& frame) const;

  Layout layout;
  std::vector<const Step*> steps;
  int64_t workspace_bytes = 0;
  int64_t first_written;  // No buffer from this one on may be an operand.
  Kernel kernel;

 private:
  std::shared_ptr<const Step> ReadStep(Reader& plan);

  std::vector<std::shared_ptr<const Step>> owned_steps_;
  std::vector<const Sum*> sums_;
  std::optional<Code> code_;
};

}  // namespace jaxkernels::fused
