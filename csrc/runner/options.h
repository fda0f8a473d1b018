// The command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace jaxkernels::runner {

enum class Platform { kCpu, kCuda };

inline const char* Name(Platform platform) { return platform == Platform::kCpu ? "cpu" : "cuda"; }

struct Options {
  bool help = false, unfused = false;
  std::string module, out, plugin;
  std::vector<std::string> inputs, libraries;
  std::optional<Platform> platform;
  int repeat = 0;
};

inline constexpr char kUsage[] =
    "usage: jaxkernels-run MODULE [INPUT.npy ...] --out DIR [option ...]\n";
inline constexpr char kHelp[] = R"(
Runs a StableHLO module, and writes its results to DIR/0.npy, DIR/1.npy, ...

  --out DIR            The folder for the results; made if it is missing.
  --platform cpu|cuda  By default that of --plugin, or else cpu.
  --plugin PATH        A PJRT plugin to use in place of the installed one.
  --library PATH       A kernel library with more targets. May be repeated.
  --unfused            Ignore the code that a fused module carries, and run its unfused program.
  --repeat N           Also run the module N more times, and print how long a run takes.
)";

// Throws an Error for bad usage.
Options ParseOptions(const std::vector<std::string>& arguments);

}  // namespace jaxkernels::runner
