// A module compiled for a plugin's first device.
#pragma once

#include <string>
#include <vector>

#include "runner/array.h"
#include "runner/plugin.h"
#include "runner/protos.h"

namespace jaxkernels::runner {

struct Device {
  PJRT_Client* client;
  PJRT_Device* device;
};

Device OpenDevice(const Plugin& plugin);

// What it holds in the plugin is left for the end of the process to free.
class Program {
 public:
  Program(const Plugin& plugin, Device device, std::string module);

  const Signature& signature() const { return signature_; }

  // Copies the next input to the device. PJRT compares only its size in bytes with the signature.
  void AddInput(const Array& input);
  // Frees the last results, runs the module and waits for it.
  void Run();
  std::vector<Array> FetchResults() const;

 private:
  Signature ReadSignature() const;
  void Await(PJRT_Event* event) const;

  const Plugin& plugin_;
  Device device_;
  PJRT_LoadedExecutable* executable_;
  Signature signature_;
  std::vector<PJRT_Buffer*> inputs_, results_;
  std::vector<int64_t> input_indices_;
};

}  // namespace jaxkernels::runner
