// jaxkernels-run: runs a StableHLO module on .npy files, through a PJRT plugin.
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "runner/error.h"
#include "runner/files.h"
#include "runner/foreign_code.h"
#include "runner/locations.h"
#include "runner/npy.h"
#include "runner/options.h"
#include "runner/program.h"

namespace jaxkernels::runner {
namespace {

constexpr int kFailed = 1, kBadUsage = 2;

Plugin LoadPlugin(const Options& options) {
  Plugin plugin(options.plugin.empty() ? FindPlugin(options.platform.value_or(Platform::kCpu))
                                       : options.plugin);
  if (options.platform && *options.platform != plugin.platform()) {
    Fail(plugin.path(), " is a plugin for ", Name(plugin.platform()), ", not for ",
         Name(*options.platform));
  }
  plugin.AddLibrary(FindKernelLibrary(plugin.platform()), !options.unfused);
  for (const std::string& library : options.libraries) plugin.AddLibrary(library, !options.unfused);
  return plugin;
}

std::string Prepared(const Plugin& plugin, const Options& options, std::string_view bytes) {
  std::string module(bytes);
  const jaxkernels_program program = InContext(options.module, [&] {
    return PrepareModule(FindKernelLibrary(plugin.platform()), module, !options.unfused);
  });
  if (program == JAXKERNELS_UNFUSED && !options.unfused) {
    std::fprintf(stderr, "jaxkernels-run: %s has no code for this machine, and runs unfused\n",
                 options.module.c_str());
  }
  return module;
}

void CheckVersion(const Plugin& plugin, const std::string& module, std::optional<Version> needed) {
  const std::optional<Version> newest = plugin.NewestStableHlo();
  if (!needed || !newest || *needed <= *newest) return;
  Fail("the plugin ", plugin.path(), " is too old for ", module, ": it reads StableHLO up to ",
       newest->major, '.', newest->minor, ", and the module has ", needed->major, '.',
       needed->minor, ". `python -m jaxkernels upgrade` rewrites a module in an older version");
}

Device Start(const Plugin& plugin) {
  const ForeignCode guard("starting " + plugin.path());
  return InContext("cannot start the plugin " + plugin.path(), [&] { return OpenDevice(plugin); });
}

// What to add to XLA's own message.
std::string Advice(const Plugin& plugin, const std::string& message) {
  const auto mentions = [&](const std::string& text) { return message.find(text) != message.npos; };
  if (mentions("handler registered for jaxkernels_fused ") ||
      mentions("handler registered for jaxkernels_fused_cuda ")) {
    return "\nThe module needs generated code, which --unfused or this platform rules out.";
  }
  if (mentions("No FFI handler registered") || mentions("No registered implementation")) {
    for (const auto& [name, library] : plugin.targets()) {
      if (!mentions("handler registered for " + name + " ")) continue;
      return Join("\nThe plugin no longer takes the FFI version that ", library,
                  " was built on. Install an older plugin, or a newer jaxkernels.");
    }
    return Join("\nThis target is unknown on ", Name(plugin.platform()),
                ". Pass its kernel library with --library, or if it is one of "
                "JAX's own, rewrite the module with `python -m jaxkernels upgrade`.");
  }
  if (mentions("Unbounded dynamism")) {
    return "\nThe module has symbolic sizes. jaxkernels.export.save writes a static one.";
  }
  if (mentions("Failed to parse") || mentions("Failed to deserialize")) {
    return "\nThe file is truncated, damaged, or in a StableHLO that the plugin cannot read.";
  }
  return "";
}

Program Compile(const Plugin& plugin, const std::string& path, std::string module) {
  const Device device = Start(plugin);
  const ForeignCode guard("compiling " + path, kMayBeDamaged);
  try {
    return Program(plugin, device, std::move(module));
  } catch (const Error& error) {
    Fail("cannot compile ", path, ": ", error.what(), Advice(plugin, error.what()));
  }
}

void CheckInputs(const Options& options, const std::vector<ArrayType>& wanted,
                 const std::vector<Array>& given) {
  if (wanted.size() != given.size()) {
    std::string types;
    for (const ArrayType& type : wanted) types += Join(types.empty() ? "" : ", ", type.Describe());
    Fail("wrong number of inputs: ", options.module, " takes ", wanted.size(), " (", types,
         "), but got ", given.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].type == wanted[i]) continue;
    Fail("input ", i, " has the wrong ", given[i].type.dtype != wanted[i].dtype ? "dtype" : "shape",
         ": ", options.module, " takes ", wanted[i].Describe(), ", but ", options.inputs[i],
         " holds ", given[i].type.Describe());
  }
}

// Otherwise each run's results go back to the system, and page faults can double the next one's
// time. Call it before any thread starts.
void KeepFreedMemory() {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

// In milliseconds, sorted.
std::vector<double> Time(Program& program, int runs) {
  std::vector<double> times(runs);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    program.Run();
    const auto elapsed = std::chrono::steady_clock::now() - start;
    time = std::chrono::duration<double, std::milli>(elapsed).count();
  }
  std::ranges::sort(times);
  return times;
}

void Run(const Options& options) {
  // The files first: they are checked in no time, and a plugin takes long to start.
  const MappedFile module(options.module);
  const auto version = InContext(options.module, [&] { return CheckModuleFormat(module.bytes()); });
  std::vector<Array> inputs;
  for (const std::string& path : options.inputs) {
    const MappedFile file(path);
    inputs.push_back(InContext(path, [&] { return ParseNpy(file.bytes()); }));
  }

  if (options.repeat > 0) KeepFreedMemory();
  const Plugin plugin = LoadPlugin(options);
  std::string prepared = Prepared(plugin, options, module.bytes());
  CheckVersion(plugin, options.module, version);
  Program program = Compile(plugin, options.module, std::move(prepared));
  CheckInputs(options, program.signature().inputs, inputs);

  std::vector<double> times;
  const std::vector<Array> results = InContext("cannot run " + options.module, [&] {
    const ForeignCode guard("running " + options.module);
    for (const Array& input : inputs) program.AddInput(input);
    inputs.clear();
    program.Run();
    times = Time(program, options.repeat);
    return program.FetchResults();
  });
  WriteResults(options.out, results);
  if (const size_t n = times.size()) {
    std::printf("%zu runs: median %.4f ms, least %.4f ms, most %.4f ms\n", n,
                (times[(n - 1) / 2] + times[n / 2]) / 2, times.front(), times.back());
  }
}

int Main(const std::vector<std::string>& arguments) {
  Options options;
  try {
    options = ParseOptions(arguments);
  } catch (const Error& error) {
    std::fprintf(stderr, "jaxkernels-run: %s\n%s", error.what(), kUsage);
    return kBadUsage;
  }
  try {
    if (options.help) {
      std::printf("%s%s", kUsage, kHelp);
    } else {
      Run(options);
    }
    return 0;
  } catch (const std::bad_alloc&) {
    std::fputs("jaxkernels-run: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "jaxkernels-run: %s%s\n", error.what(),
                 MemoryIsShort() ? kMemoryAdvice : "");
  }
  return kFailed;
}

}  // namespace
}  // namespace jaxkernels::runner

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A write beyond the limit then fails, and is undone.
  const int status = jaxkernels::runner::Main({argv + 1, argv + argc});
  std::fflush(nullptr);
  std::_Exit(status);  // The plugin's threads are still alive, so run no static destructor.
}
