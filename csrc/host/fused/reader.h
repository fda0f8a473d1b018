// Reading a plan: little-endian words of 8 bytes, as fusion/cpu/encoding.py writes them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "registry/call.h"

namespace jaxkernels::fused {

// No count is larger, so the sum of two, or one times a few lanes, cannot overflow.
inline constexpr int64_t kLargestCount = int64_t{1} << 52;

inline int64_t CheckedProduct(int64_t a, int64_t b) {
  int64_t product;
  Require(!__builtin_mul_overflow(a, b, &product) && product <= kLargestCount,
          "a size in the plan is too large");
  return product;
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  int64_t Word() {
    int64_t word;
    memcpy(&word, Take(sizeof(word)).data(), sizeof(word));
    return word;
  }

  double Real() { return std::bit_cast<double>(Word()); }

  int64_t Within(const char* name, int64_t low, int64_t high = kLargestCount) {
    const int64_t value = Word();
    if (value < low || value > high) {
      throw InvalidArgument(std::string(name) + " must be from " + std::to_string(low) + " to " +
                            std::to_string(high) + ", got " + std::to_string(value));
    }
    return value;
  }

  // A length, then that many words.
  std::vector<int64_t> List(const char* name, int64_t low) {
    std::vector<int64_t> values;
    for (int64_t left = Length(); left > 0; --left) values.push_back(Within(name, low));
    return values;
  }

  int64_t Length() { return Within("a length", 0); }

  // A length, then that many bytes, padded to a whole word.
  std::string_view Text() {
    const int64_t length = Length();
    return Take((length + 7) / 8 * 8).substr(0, length);
  }

 private:
  std::string_view Take(size_t bytes) {
    Require(bytes <= rest_.size(), "the plan ends too soon");
    const std::string_view head = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return head;
  }

  std::string_view rest_;
};

}  // namespace jaxkernels::fused
