// The target that launches a fused kernel which the module itself carries. Saved modules depend on
// its attributes, which docs/targets.md describes: a change to them needs a new `version`.
#include <climits>
#include <string>

#include "cuda/cubin/arguments.h"
#include "cuda/fused/launch.h"
#include "registry/crc32.h"
#include "registry/target.h"
#include "registry/xla_call.h"

namespace jaxkernels::fused {
namespace {

namespace ffi = xla::ffi;
using cubin::Get;
using cubin::GetWithin;
using Words = std::span<const int64_t>;

constexpr Spec kSpec{
    .name = "jaxkernels_fused_cuda",
    .signature = "any operands -> any results",
    .attributes =
        "version:int64, checksum:int64, cubin:string, ptx:string, compute_capability:int64, "
        "blocks:int64, threads:int64, fewest_blocks:int64, buffer_bytes:int64[], "
        "cleared_bytes:int64[]",
    .dtypes = "any"};

constexpr int64_t kVersion = 1;

Words GetWords(const ffi::Dictionary& attributes, const char* name) {
  const auto words = Get<cubin::Integers>(attributes, name);
  return {words.begin(), words.size()};
}

uint32_t Checksum(const Launch& launch, Words buffer_bytes) {
  const int64_t grid[] = {launch.blocks, launch.threads, launch.fewest_blocks};
  uint32_t crc = Crc32(launch.ptx, Crc32(launch.cubin));
  for (const Words words : {Words(grid), buffer_bytes, launch.cleared_bytes}) {
    crc = Crc32({reinterpret_cast<const char*>(words.data()), words.size_bytes()}, crc);
  }
  return crc;
}

void BindBuffers(ffi::RemainingArgs operands, ffi::RemainingRets results, Words planned,
                 Launch& launch) {
  const std::vector<ffi::AnyBuffer> buffers = cubin::Buffers(operands, results);
  Require(planned.size() == buffers.size() && launch.cleared_bytes.size() == buffers.size(),
          "buffer_bytes and cleared_bytes must have an entry for each operand and result");
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].size_bytes() != static_cast<size_t>(planned[i])) {
      throw InvalidArgument("buffer " + std::to_string(i) + " has " +
                            std::to_string(buffers[i].size_bytes()) +
                            " bytes, and the kernel expects " + std::to_string(planned[i]));
    }
    const int64_t cleared = launch.cleared_bytes[i];
    Require(cleared >= 0 && cleared <= (i < operands.size() ? 0 : planned[i]),
            "cleared_bytes must lie within the results");
    launch.buffers.push_back(buffers[i].untyped_data());
  }
}

ffi::Error Execute(void* stream, ffi::RemainingArgs operands, ffi::RemainingRets results,
                   ffi::Dictionary attributes) {
  return ReportingErrors(kSpec.name, [&] {
    cubin::RequireVersion(attributes, kVersion);
    const Words planned = GetWords(attributes, "buffer_bytes");
    Launch launch{};
    launch.cubin = Get<std::string_view>(attributes, "cubin");
    launch.ptx = Get<std::string_view>(attributes, "ptx");
    launch.compute_capability = Get<int64_t>(attributes, "compute_capability");
    launch.blocks = GetWithin(attributes, "blocks", 1, INT_MAX);
    launch.threads = GetWithin(attributes, "threads", 1, 1024);
    launch.fewest_blocks = GetWithin(attributes, "fewest_blocks", 0, launch.blocks);
    launch.cleared_bytes = GetWords(attributes, "cleared_bytes");
    launch.verify = [&] {
      Require(Checksum(launch, planned) == Get<int64_t>(attributes, "checksum"),
              "the call is damaged: its checksum does not match");
    };
    BindBuffers(operands, results, planned, launch);
    Enqueue(launch, stream);
  });
}

#ifdef JK_EMULATED
XLA_FFI_DEFINE_HANDLER(kHandler, std::bind_front(Execute, nullptr),
                       ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs());
#else
XLA_FFI_DEFINE_HANDLER(
    kHandler, Execute,
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*> >().RemainingArgs().RemainingRets().Attrs(),
    {ffi::Traits::kCmdBufferCompatible});
#endif

const Registration kRegistration(kSpec, reinterpret_cast<void*>(kHandler));

}  // namespace
}  // namespace jaxkernels::fused
