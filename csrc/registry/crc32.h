// The checksum of calls that carry code.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace jaxkernels {

// As zlib's crc32.
inline uint32_t Crc32(std::string_view bytes, uint32_t crc = 0) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) {
        table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
      }
    }
    return table;
  }();
  crc = ~crc;
  for (const unsigned char byte : bytes) crc = kTable[(crc ^ byte) & 0xff] ^ crc >> 8;
  return ~crc;
}

}  // namespace jaxkernels
