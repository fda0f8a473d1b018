#include "runner/options.h"

#include <charconv>

#include "runner/error.h"

namespace jaxkernels::runner {
namespace {

constexpr int kMaxRepeat = 100'000'000;  // Each run's time is kept, for the median.

Platform ParsePlatform(const std::string& value) {
  for (const Platform platform : {Platform::kCpu, Platform::kCuda}) {
    if (value == Name(platform)) return platform;
  }
  Fail("--platform must be cpu or cuda, not '", value, "'");
}

int ParseRepeat(const std::string& value) {
  int count = 0;
  const char* end = value.data() + value.size();
  if (std::from_chars(value.data(), end, count).ptr != end || count < 1 || count > kMaxRepeat) {
    Fail("--repeat must be a whole number from 1 to ", kMaxRepeat, ", not '", value, "'");
  }
  return count;
}

}  // namespace

Options ParseOptions(const std::vector<std::string>& arguments) {
  Options options;
  std::vector<std::string> files;
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string& argument = *next++;
    const size_t equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    const auto value = [&] {
      std::string given;
      if (equals != argument.npos) {
        given = argument.substr(equals + 1);
      } else if (next != arguments.end() && !next->starts_with("--")) {
        given = *next++;
      }
      if (given.empty()) Fail(name, " needs a value");
      return given;
    };

    if (!argument.starts_with('-')) {
      files.push_back(argument);
    } else if (argument == "--") {
      files.insert(files.end(), next, arguments.end());
      break;
    } else if (argument == "--help" || argument == "-h") {
      options.help = true;
      return options;
    } else if (argument == "--unfused") {
      options.unfused = true;
    } else if (name == "--out") {
      options.out = value();
    } else if (name == "--platform") {
      options.platform = ParsePlatform(value());
    } else if (name == "--plugin") {
      options.plugin = value();
    } else if (name == "--library") {
      options.libraries.push_back(value());
    } else if (name == "--repeat") {
      options.repeat = ParseRepeat(value());
    } else {
      Fail("unknown option ", name);
    }
  }
  if (files.empty()) Fail("no module was given");
  if (options.out.empty()) Fail("--out DIR is required");
  options.module = files[0];
  options.inputs.assign(files.begin() + 1, files.end());
  return options;
}

}  // namespace jaxkernels::runner
