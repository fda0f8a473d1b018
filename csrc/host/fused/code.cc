#include "host/fused/code.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <system_error>

namespace jaxkernels::fused {

Code::Code(std::string_view image) : bytes_(image.size()) {
  void* pages = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "cannot map pages for the kernel");
  }
  start_ = static_cast<char*>(pages);
  memcpy(start_, image.data(), bytes_);
  if (mprotect(start_, bytes_, PROT_READ | PROT_EXEC) != 0) {
    const int error = errno;
    munmap(start_, bytes_);
    throw std::system_error(error, std::generic_category(), "cannot make the kernel executable");
  }
  __builtin___clear_cache(start_, start_ + bytes_);
}

Code::~Code() { munmap(start_, bytes_); }

}  // namespace jaxkernels::fused
