// What an operation may know of a call before it runs: sizes and attributes, but no data.
#pragma once

#include <cstdint>
#include <string_view>

namespace jaxkernels {

// Names such as transpose_a and conjugate_b differ at an end, which spares a call of memcmp.
constexpr bool SameName(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.empty() || (a.front() == b.front() && a.back() == b.back())) &&
         a == b;
}

struct Attribute {
  std::string_view name;
  int64_t integer;  // Booleans too.
  double real;
};

// One member's share of a buffer, as a matrix. A vector is one row.
struct Extent {
  int64_t rows;
  int columns;
  int8_t parts;   // The reals in an entry: 2 if it is complex, and 0 if lanes cannot hold it.
  bool integers;  // Whether they are int32, which lanes hold as reals.

  constexpr int64_t Entries() const { return rows * columns; }
};

struct Shapes {
  static constexpr int kMaxBuffers = 6;
  static constexpr int kMaxAttributes = 12;

  int sizes[26];
  Extent operand_extents[kMaxBuffers], result_extents[kMaxBuffers];
  Attribute attributes[kMaxAttributes];
  int num_operands = 0, num_results = 0, num_attributes = 0;

  // The core dimension that the signature calls `letter`.
  constexpr int Size(char letter) const { return sizes[letter - 'a']; }

  constexpr const Attribute* FindOrNull(std::string_view name) const {
    for (int i = 0; i < num_attributes; ++i) {
      if (SameName(attributes[i].name, name)) return &attributes[i];
    }
    return nullptr;
  }
};

}  // namespace jaxkernels
