// The header of a saved module that carries generated code. docs/targets.md gives the format.
#pragma once

#include <cstdio>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "jaxkernels/c_api.h"
#include "registry/call.h"
#include "registry/crc32.h"

namespace jaxkernels::fused {

// Whether this machine runs the code that has this name.
using Runs = bool (*)(std::string_view name);

class ModuleHeader {
 public:
  static constexpr uint32_t kVersion = 1;
  // There are two, so that damage to one is noticed.
  static constexpr std::string_view kMarks[] = {"\x89jaxkernels\r\n\x1a\xc0\xf1",
                                                "\x89jaxkernels\r\n\x1a\xc0\xf2"};
  // The offsets of its words.
  static constexpr size_t kVersionAt = 32, kChecksumAt = 36, kChoiceAt = 40, kLengthAt = 44;
  static constexpr size_t kNamesAt = 48;

  // `bytes` start with the header, and may go on after it.
  explicit ModuleHeader(std::string_view bytes) : bytes_(bytes) {
    Require(bytes.size() >= kNamesAt, kDamaged);
    if (const uint32_t version = Word(kVersionAt); version != kVersion) {
      throw InvalidArgument("it is a fused module of format " + std::to_string(version) +
                            ", and this release of jaxkernels reads " + std::to_string(kVersion) +
                            ": it is too new, or damaged");
    }
    Require(Word(kLengthAt) <= bytes.size() - kNamesAt, kDamaged);
  }

  uint32_t Word(size_t offset) const {
    uint32_t word;
    std::memcpy(&word, bytes_.data() + offset, sizeof word);
    return word;
  }

  // The first program that `runs`. The unfused one, which has no name, follows them all.
  struct Choice {
    uint32_t index = 0;
    bool fused = false;
  };
  Choice Choose(Runs runs) const {
    Choice choice;
    std::string_view names = bytes_.substr(kNamesAt, Word(kLengthAt));
    for (size_t end; (end = names.find(' ')) != names.npos; ++choice.index) {
      if (runs && runs(names.substr(0, end))) return {choice.index, true};
      names.remove_prefix(end + 1);
    }
    return choice;
  }

  static constexpr char kDamaged[] =
      "the fused module is truncated or altered: its checksum does not match";

 private:
  std::string_view bytes_;
};

// With no `runs`, it chooses the unfused program. Throws InvalidArgument.
inline jaxkernels_program Prepare(std::span<char> module, Runs runs) {
  using Header = ModuleHeader;
  const std::string_view bytes(module.data(), module.size());
  size_t start = bytes.find(Header::kMarks[0]);
  if (start == bytes.npos) {
    const size_t second = bytes.find(Header::kMarks[1]);
    Require(second == bytes.npos, Header::kDamaged);
    return JAXKERNELS_PLAIN;
  }
  const Header header(bytes.substr(start));
  const auto checksum = [&] {
    const size_t at = start + Header::kChecksumAt;
    return Crc32(bytes.substr(at + 4), Crc32(bytes.substr(0, at)));
  };
  const auto set = [&](size_t offset, uint32_t word) {
    std::memcpy(module.data() + start + offset, &word, sizeof word);
  };
  Require(checksum() == header.Word(Header::kChecksumAt), Header::kDamaged);
  const Header::Choice choice = header.Choose(runs);
  set(Header::kChoiceAt, choice.index);
  set(Header::kChecksumAt, checksum());
  return choice.fused ? JAXKERNELS_FUSED : JAXKERNELS_UNFUSED;
}

// The body of a library's jaxkernels_prepare_module.
inline jaxkernels_program PrepareOrReport(void* module, size_t size, Runs runs, char* error,
                                          size_t error_size) {
  try {
    return Prepare({static_cast<char*>(module), size}, runs);
  } catch (const std::exception& failure) {
    std::snprintf(error, error_size, "%s", failure.what());
    return JAXKERNELS_REFUSED;
  }
}

}  // namespace jaxkernels::fused
