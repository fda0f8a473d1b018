// The target that runs machine code which the module itself carries. Saved modules depend on its
// attributes, which docs/targets.md describes: a change to them needs a new `version`.
#include <string>

#include "host/fused/cache.h"
#include "host/fused/run.h"
#include "registry/target.h"
#include "registry/xla_call.h"

namespace jaxkernels::fused {
namespace {

namespace ffi = xla::ffi;

constexpr Spec kSpec{.name = "jaxkernels_fused",
                     .signature = "any operands -> any results",
                     .attributes = "version:int64, checksum:int64, plan:string, image:string",
                     .dtypes = "any"};

constexpr int64_t kVersion = 1;

std::string_view ReadString(const XLA_FFI_Attrs& given, std::string_view name) {
  for (int64_t i = 0; i < given.size; ++i) {
    if (given.types[i] != XLA_FFI_AttrType_STRING) continue;
    if (!SameName({given.names[i]->ptr, given.names[i]->len}, name)) continue;
    const auto* text = static_cast<const XLA_FFI_ByteSpan*>(given.attrs[i]);
    return {text->ptr, text->len};
  }
  throw InvalidArgument("needs a string attribute " + std::string(name));
}

Encoded ReadEncoded(const XLA_FFI_Attrs& given) {
  const auto integer = [&](std::string_view name) {
    return ReadAttribute<int64_t>(given, name, XLA_FFI_DataType_S64, "int64");
  };
  if (const int64_t version = integer("version"); version != kVersion) {
    throw InvalidArgument("the call has version " + std::to_string(version) +
                          ", and this release of jaxkernels reads " + std::to_string(kVersion));
  }
  return {ReadString(given, "plan"), ReadString(given, "image"), integer("checksum")};
}

void BindBuffers(const Program& program, ffi::RemainingArgs operands, ffi::RemainingRets results,
                 void** buffers) {
  const std::vector<int64_t>& planned = program.layout.buffer_bytes;
  if (operands.size() + results.size() != planned.size()) {
    throw InvalidArgument("the plan has " + std::to_string(planned.size()) +
                          " operands and results, and the call " +
                          std::to_string(operands.size() + results.size()));
  }
  Require(static_cast<size_t>(program.first_written) >= operands.size(),
          "the plan writes to an operand");
  for (size_t i = 0; i < planned.size(); ++i) {
    const ffi::AnyBuffer buffer =
        i < operands.size() ? Checked(operands.get<ffi::AnyBuffer>(i), "operand")
                            : *Checked(results.get<ffi::AnyBuffer>(i - operands.size()), "result");
    if (buffer.size_bytes() != static_cast<size_t>(planned[i])) {
      throw InvalidArgument("buffer " + std::to_string(i) + " has " +
                            std::to_string(buffer.size_bytes()) + " bytes, and the plan expects " +
                            std::to_string(planned[i]));
    }
    buffers[i] = buffer.untyped_data();
  }
}

ffi::Error Execute(ffi::ThreadPool pool, ffi::RemainingArgs operands, ffi::RemainingRets results,
                   const XLA_FFI_Attrs* attributes) {
  return ReportingErrors(kSpec.name, [&] {
    const std::shared_ptr<const Program> program = Load(ReadEncoded(*attributes));
    const Layout& layout = program->layout;
    const Scratch<void*> buffers(layout.buffer_bytes.size());
    BindBuffers(*program, operands, results, buffers.data());
    XlaThreadPool threads(pool);
    const auto run = layout.states ? RunInLockstep : RunChunks;
    const bool gave_up = run(*program, buffers.data(), threads);
    if (layout.gave_up) *static_cast<bool*>(buffers[*layout.gave_up]) = gave_up;
  });
}

XLA_FFI_DEFINE_HANDLER(kHandler, Execute,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::ThreadPool>()
                           .RemainingArgs()
                           .RemainingRets()
                           .Attrs<const XLA_FFI_Attrs*>());

const Registration kRegistration(kSpec, reinterpret_cast<void*>(kHandler));

}  // namespace
}  // namespace jaxkernels::fused
