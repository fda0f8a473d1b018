// Runs the filter that train_filter.py saved on simulated pendulums, one reading at a time.
// Usage: track PATH/TO/xla_cpu_pjrt.so filter.mlirbc [--unfused]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iterator>
#include <random>

#include "calling_pjrt.h"

namespace {

// As in train_filter.py.
constexpr int kPendulums = 256, kSubsteps = 8;
constexpr float kInterval = 0.2f, kSensorNoise = 0.1f;
constexpr int kReadings = 2000;

struct Pendulum {
  float angle, rate = 0;

  // Returns what its sensor then reads.
  float Advance(std::mt19937& random) {
    std::normal_distribution<float> noise;
    for (int i = 0; i < kSubsteps; ++i) {
      rate -= kInterval / kSubsteps * (std::sin(angle) + 0.2f * std::tanh(4 * rate));
      angle += kInterval / kSubsteps * rate;
    }
    rate += 0.05f * noise(random);
    return angle + kSensorNoise * noise(random);
  }
};

std::string ReadModule(const std::string& path, bool use_code) {
  std::ifstream file(path, std::ios::binary);
  if (!file) Die("cannot read " + path);
  std::string module{std::istreambuf_iterator<char>(file), {}};
  char error[512];
  const jaxkernels_program program =
      jaxkernels_prepare_module(module.data(), module.size(), use_code, error, sizeof error);
  if (program == JAXKERNELS_REFUSED) Die(path + ": " + error);
  std::puts(program == JAXKERNELS_FUSED ? "The module runs fused." : "The module runs unfused.");
  return module;
}

void Track(PJRT_Client* client, PJRT_LoadedExecutable* filter) {
  std::mt19937 random;
  std::vector<Pendulum> pendulums(kPendulums);
  for (Pendulum& pendulum : pendulums) pendulum.angle = std::normal_distribution<float>()(random);
  std::vector<float> readings(kPendulums), means(2 * kPendulums), covariances(4 * kPendulums);
  for (int i = 0; i < kPendulums; ++i) covariances[4 * i] = covariances[4 * i + 3] = 1;

  // The state stays on the device: each call's results are the next one's operands.
  PJRT_Buffer* state[] = {ToDevice(client, means, {kPendulums, 2}),
                          ToDevice(client, covariances, {kPendulums, 2, 2})};
  std::vector<double> microseconds;
  double squares = 0;
  for (int step = 0; step < kReadings; ++step) {
    for (int i = 0; i < kPendulums; ++i) readings[i] = pendulums[i].Advance(random);

    const auto start = std::chrono::steady_clock::now();
    PJRT_Buffer* inputs[] = {state[0], state[1], ToDevice(client, readings, {kPendulums})};
    Execute(filter, inputs, state);
    ToHost(state[0], means);
    for (PJRT_Buffer* buffer : inputs) CALL(PJRT_Buffer_Destroy, .buffer = buffer);
    const std::chrono::duration<double, std::micro> elapsed =
        std::chrono::steady_clock::now() - start;

    microseconds.push_back(elapsed.count());
    for (int i = 0; i < kPendulums; ++i) squares += std::pow(means[2 * i] - pendulums[i].angle, 2);
  }
  for (PJRT_Buffer* buffer : state) CALL(PJRT_Buffer_Destroy, .buffer = buffer);
  std::ranges::sort(microseconds);
  std::printf("The angles are off by %.3f, and the sensors by %.3f.\n",
              std::sqrt(squares / (kReadings * kPendulums)), kSensorNoise);
  std::printf("A step for %d pendulums takes %.0f us, and 99%% take at most %.0f.\n", kPendulums,
              microseconds[kReadings / 2], microseconds[kReadings * 99 / 100]);
}

}  // namespace

int main(int argc, char** argv) {
  const bool unfused = argc == 4 && std::string(argv[3]) == "--unfused";
  if (argc != 3 + unfused) Die("usage: track PLUGIN MODULE [--unfused]");
  std::string module = ReadModule(argv[2], !unfused);
  PJRT_Client* client = StartPlugin(argv[1]);
  PJRT_LoadedExecutable* filter = Compile(client, module);
  Track(client, filter);
  CALL(PJRT_LoadedExecutable_Destroy, .executable = filter);
  CALL(PJRT_Client_Destroy, .client = client);
}
