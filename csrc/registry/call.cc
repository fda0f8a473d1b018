#include "registry/call.h"

#include <algorithm>
#include <string>

namespace jaxkernels {

const Attribute& Call::Find(std::string_view name) const {
  if (const Attribute* found = FindOrNull(name)) return *found;
  throw std::logic_error("the target declares no attribute " + std::string(name));
}

bool Call::HasEmptyResults() const {
  return std::all_of(result_extents, result_extents + num_results,
                     [](const Extent& extent) { return extent.Entries() == 0; });
}

Call Call::OneMember(int64_t member) const {
  const auto narrowed = [&](const Buffer& buffer, const Extent& extent, DType type) {
    return Buffer{buffer.As<std::byte>() +
                  buffer.Entry(member) * extent.Entries() * ByteSize(type)};
  };
  Call alone = *this;
  alone.batch = 1;
  for (int i = 0; i < num_operands; ++i) {
    alone.operands[i] = narrowed(operands[i], operand_extents[i], operand_dtypes[i]);
  }
  for (int i = 0; i < num_results; ++i) {
    alone.results[i] = narrowed(results[i], result_extents[i], result_dtypes[i]);
  }
  return alone;
}

void Require(bool condition, const char* message) {
  if (!condition) throw InvalidArgument(message);
}

}  // namespace jaxkernels
