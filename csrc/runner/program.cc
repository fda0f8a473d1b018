#include "runner/program.h"

#include "runner/error.h"
#include "runner/locations.h"

namespace jaxkernels::runner {
namespace {

PJRT_NamedValue Option(std::string_view name, PJRT_NamedValue_Type type) {
  return {.struct_size = PJRT_NamedValue_STRUCT_SIZE,
          .name = name.data(),
          .name_size = name.size(),
          .type = type,
          .value_size = 1};
}

std::vector<PJRT_NamedValue> ClientOptions(Platform platform) {
  if (platform == Platform::kCpu) {
    // The default is four devices, and at least as many threads whatever the number of cores.
    PJRT_NamedValue devices = Option("cpu_device_count", PJRT_NamedValue_kInt64);
    devices.int64_value = 1;
    return {devices};
  }
  // The default takes three quarters of every GPU's memory at once.
  PJRT_NamedValue preallocate = Option("preallocate", PJRT_NamedValue_kBool);
  preallocate.bool_value = false;
  static constexpr int64_t kFirst = 0;
  PJRT_NamedValue visible = Option("visible_devices", PJRT_NamedValue_kInt64List);
  visible.int64_array_value = &kFirst;
  return {preallocate, visible};
}

// MLIR's text parser needs the null that ends a string.
PJRT_LoadedExecutable* Compile(const Plugin& plugin, PJRT_Client* client, std::string code) {
  constexpr std::string_view kFormat = "mlir";
  const PJRT_Program program{.struct_size = PJRT_Program_STRUCT_SIZE,
                             .code = code.data(),
                             .code_size = code.size(),
                             .format = kFormat.data(),
                             .format_size = kFormat.size()};
  const std::string options =
      CompileOptions(plugin.platform() == Platform::kCuda ? FindCudaFolder(plugin.path()) : "");
  return JK_PJRT_CALL(plugin, PJRT_Client_Compile, .client = client, .program = &program,
                      .compile_options = options.data(), .compile_options_size = options.size())
      .executable;
}

}  // namespace

Device OpenDevice(const Plugin& plugin) {
  const std::vector<PJRT_NamedValue> options = ClientOptions(plugin.platform());
  PJRT_Client* client = JK_PJRT_CALL(plugin, PJRT_Client_Create, .create_options = options.data(),
                                     .num_options = options.size())
                            .client;
  const auto found = JK_PJRT_CALL(plugin, PJRT_Client_AddressableDevices, .client = client);
  if (found.num_addressable_devices == 0) Fail("it has no device");
  return {client, found.addressable_devices[0]};
}

Program::Program(const Plugin& plugin, Device device, std::string module)
    : plugin_(plugin),
      device_(device),
      executable_(Compile(plugin, device.client, std::move(module))),
      signature_(ReadSignature()) {}

Signature Program::ReadSignature() const {
  PJRT_Executable* executable =
      JK_PJRT_CALL(plugin_, PJRT_LoadedExecutable_GetExecutable, .loaded_executable = executable_)
          .executable;
  PJRT_Program program{.struct_size = PJRT_Program_STRUCT_SIZE};
  const auto query = [&] {
    JK_PJRT_CALL(plugin_, PJRT_Executable_OptimizedProgram, .executable = executable,
                 .program = &program);
  };
  query();  // For the size.
  std::string code(program.code_size, 0);
  program.code = code.data();
  query();
  if (std::string_view(program.format, program.format_size) != "hlo_with_config") {
    Fail("the plugin does not describe its programs as HLO, so the inputs cannot be checked");
  }
  const Signature signature = ParseSignature(code);
  if (JK_PJRT_CALL(plugin_, PJRT_Executable_NumOutputs, .executable = executable).num_outputs !=
      signature.outputs.size()) {
    Fail("the plugin's count of results differs from its description of them");
  }
  return signature;
}

void Program::AddInput(const Array& input) {
  const auto made = JK_PJRT_CALL(
      plugin_, PJRT_Client_BufferFromHostBuffer, .client = device_.client,
      .data = input.data.data(), .type = input.type.dtype->pjrt_type,
      .dims = input.type.shape.data(), .num_dims = input.type.shape.size(),
      .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes,
      .device = device_.device);
  Await(made.done_with_host_buffer);
  input_indices_.push_back(inputs_.size());
  inputs_.push_back(made.buffer);
}

void Program::Run() {
  for (PJRT_Buffer* result : results_) JK_PJRT_CALL(plugin_, PJRT_Buffer_Destroy, .buffer = result);
  results_.assign(signature_.outputs.size(), nullptr);

  // A module may ask for its inputs to be donated, but the next run needs them.
  PJRT_ExecuteOptions options{.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE,
                              .non_donatable_input_indices = input_indices_.data(),
                              .num_non_donatable_input_indices = input_indices_.size()};
  PJRT_Buffer* const* inputs = inputs_.data();
  PJRT_Buffer** results = results_.data();
  PJRT_Event* done = nullptr;
  JK_PJRT_CALL(plugin_, PJRT_LoadedExecutable_Execute, .executable = executable_,
               .options = &options, .argument_lists = &inputs, .num_devices = 1,
               .num_args = inputs_.size(), .output_lists = &results,
               .device_complete_events = results_.empty() ? &done : nullptr);
  if (done) Await(done);
  // As JAX waits. An event for the whole run would be more work for the plugin.
  for (PJRT_Buffer* result : results_) {
    Await(JK_PJRT_CALL(plugin_, PJRT_Buffer_ReadyEvent, .buffer = result).event);
  }
}

std::vector<Array> Program::FetchResults() const {
  std::vector<Array> arrays;
  for (const ArrayType& type : signature_.outputs) {
    Array array{type, std::string(type.Bytes(), 0)};
    Await(JK_PJRT_CALL(plugin_, PJRT_Buffer_ToHostBuffer, .src = results_[arrays.size()],
                       .dst = array.data.data(), .dst_size = array.data.size())
              .event);
    arrays.push_back(std::move(array));
  }
  return arrays;
}

void Program::Await(PJRT_Event* event) const {
  JK_PJRT_CALL(plugin_, PJRT_Event_Await, .event = event);
  JK_PJRT_CALL(plugin_, PJRT_Event_Destroy, .event = event);
}

}  // namespace jaxkernels::runner
