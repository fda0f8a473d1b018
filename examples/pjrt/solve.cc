// Lists our targets, registers them with a PJRT plugin, and solves two linear systems.
// Usage: solve PATH/TO/xla_cpu_pjrt.so
#include "calling_pjrt.h"

namespace {

// track.cc reads a file that jaxkernels.export.save wrote.
std::string module_text = R"(
  func.func @main(%a: tensor<2x2x2xf32>, %b: tensor<2x2x1xf32>) -> tensor<2x2x1xf32> {
    %x, %status = stablehlo.custom_call @jaxkernels_gesv(%a, %b) {api_version = 4 : i32}
        : (tensor<2x2x2xf32>, tensor<2x2x1xf32>) -> (tensor<2x2x1xf32>, tensor<2xi32>)
    return %x : tensor<2x2x1xf32>
  })";

void Solve(PJRT_Client* client) {
  PJRT_LoadedExecutable* executable = Compile(client, module_text);
  const float a[] = {2, 1, 1, 3, 0, 1, 4, 0}, b[] = {4, 7, 4, 12};
  PJRT_Buffer* inputs[] = {ToDevice(client, a, {2, 2, 2}), ToDevice(client, b, {2, 2, 1})};
  PJRT_Buffer* outputs[1];
  Execute(executable, inputs, outputs);

  float x[4];
  ToHost(outputs[0], x);
  std::printf("x = (%g, %g) and (%g, %g)\n", x[0], x[1], x[2], x[3]);

  for (PJRT_Buffer* buffer : {inputs[0], inputs[1], outputs[0]}) {
    CALL(PJRT_Buffer_Destroy, .buffer = buffer);
  }
  CALL(PJRT_LoadedExecutable_Destroy, .executable = executable);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) Die("usage: solve PLUGIN");
  const jaxkernels_library* library = jaxkernels_get_library();
  for (const jaxkernels_target& target : std::span(library->targets, library->num_targets)) {
    std::printf("%s  %s\n", target.name, target.signature);
  }
  PJRT_Client* client = StartPlugin(argv[1]);
  Solve(client);
  CALL(PJRT_Client_Destroy, .client = client);
}
