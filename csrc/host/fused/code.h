// Machine code in pages of its own, which are never writable and executable at once.
#pragma once

#include <cstddef>
#include <string_view>

namespace jaxkernels::fused {

class Code {
 public:
  explicit Code(std::string_view image);
  ~Code();
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;

  char* start() const { return start_; }

 private:
  char* start_;
  size_t bytes_;
};

}  // namespace jaxkernels::fused
