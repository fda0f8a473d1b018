// The programs that this process has loaded most recently.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "host/fused/program.h"

namespace jaxkernels::fused {

// A program as a call's attributes carry it.
struct Encoded {
  std::string_view plan, image;
  int64_t checksum;
};

// Verifies and loads the program unless it is cached. It stays mapped while the result is held.
std::shared_ptr<const Program> Load(const Encoded& encoded);

}  // namespace jaxkernels::fused
