// The little of PJRT's C API that the examples need. Any error ends the program.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "jaxkernels/pjrt.h"

// Calls a PJRT function, and returns its arguments, which hold the results.
#define CALL(function, ...) \
  Call(api->function, function##_Args{.struct_size = function##_Args_STRUCT_SIZE, __VA_ARGS__})

inline const PJRT_Api* api;

[[noreturn]] inline void Die(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::exit(1);
}

template <class Args>
Args Call(PJRT_Error* (*function)(Args*), Args args) {
  PJRT_Error* error = function(&args);
  if (!error) return args;
  PJRT_Error_Message_Args text{.struct_size = PJRT_Error_Message_Args_STRUCT_SIZE, .error = error};
  api->PJRT_Error_Message(&text);
  Die({text.message, text.message_size});
}

inline void Await(PJRT_Event* event) {
  CALL(PJRT_Event_Await, .event = event);
  CALL(PJRT_Event_Destroy, .event = event);
}

// Loads the plugin at `path`, and registers our targets with it.
inline PJRT_Client* StartPlugin(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW);
  void* get_api = plugin ? dlsym(plugin, "GetPjrtApi") : nullptr;
  if (!get_api) Die(dlerror());
  api = reinterpret_cast<const PJRT_Api* (*)()>(get_api)();
  char error[512];
  if (jaxkernels_register(api, jaxkernels_get_library(), error, sizeof error) != 0) Die(error);
  CALL(PJRT_Plugin_Initialize);
  return CALL(PJRT_Client_Create).client;
}

inline PJRT_LoadedExecutable* Compile(PJRT_Client* client, std::string& module) {
  // A serialised CompileOptionsProto: one replica, one partition.
  const std::string options = "\x1a\x04\x20\x01\x28\x01";
  const PJRT_Program program{.struct_size = PJRT_Program_STRUCT_SIZE,
                             .code = module.data(),
                             .code_size = module.size(),
                             .format = "mlir",
                             .format_size = 4};
  return CALL(PJRT_Client_Compile, .client = client, .program = &program,
              .compile_options = options.data(), .compile_options_size = options.size())
      .executable;
}

inline PJRT_Buffer* ToDevice(PJRT_Client* client, std::span<const float> values,
                             const std::vector<int64_t>& shape) {
  const auto found = CALL(PJRT_Client_AddressableDevices, .client = client);
  const auto made = CALL(PJRT_Client_BufferFromHostBuffer, .client = client, .data = values.data(),
                         .type = PJRT_Buffer_Type_F32, .dims = shape.data(),
                         .num_dims = shape.size(), .device = found.addressable_devices[0]);
  Await(made.done_with_host_buffer);
  return made.buffer;
}

// `outputs` has room for all the module's results.
inline void Execute(PJRT_LoadedExecutable* executable, std::span<PJRT_Buffer*> inputs,
                    PJRT_Buffer** outputs) {
  PJRT_Buffer **input_lists[] = {inputs.data()}, **output_lists[] = {outputs};  // One a device.
  PJRT_ExecuteOptions options{.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE};
  CALL(PJRT_LoadedExecutable_Execute, .executable = executable, .options = &options,
       .argument_lists = input_lists, .num_devices = 1, .num_args = inputs.size(),
       .output_lists = output_lists);
}

inline void ToHost(PJRT_Buffer* buffer, std::span<float> values) {
  Await(CALL(PJRT_Buffer_ToHostBuffer, .src = buffer, .dst = values.data(),
             .dst_size = values.size_bytes())
            .event);
}
