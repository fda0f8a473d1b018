// A library's table of targets, and the one XLA FFI handler behind all of them.
#include <array>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#define JAXKERNELS_DEFINES_LIBRARY_
#include "jaxkernels/extend.h"
#include "registry/lookup.h"
#include "registry/signature.h"
#include "registry/target.h"
#include "registry/xla_call.h"

namespace jaxkernels {
namespace {

namespace ffi = xla::ffi;

struct Target : DeclaredTarget {
  std::unique_ptr<ffi::Ffi> handler;
};

// Never destroyed: XLA's threads may outlive static destructors.
std::deque<Target>& Targets() {
  static auto* targets = new std::deque<Target>;
  return *targets;
}

std::string& RegistrationError() {
  static auto* error = new std::string;
  return *error;
}

// The tests' emulator runs the CUDA targets in XLA's Host backend.
Platform PlatformInXla([[maybe_unused]] Platform platform) {
#ifdef JK_EMULATED
  return Platform::kHost;
#else
  return platform;
#endif
}

RawBuffer Unwrap(const ffi::AnyBuffer& buffer) {
  const auto dtype = [&] {
    switch (buffer.element_type()) {
      case ffi::F32:
        return DType::kFloat32;
      case ffi::F64:
        return DType::kFloat64;
      case ffi::C64:
        return DType::kComplex64;
      case ffi::C128:
        return DType::kComplex128;
      case ffi::F16:
        return DType::kFloat16;
      case ffi::BF16:
        return DType::kBfloat16;
      case ffi::S8:
        return DType::kInt8;
      case ffi::S32:
        return DType::kInt32;
      case ffi::U8:
        return DType::kUint8;
      default:
        return DType::kOther;
    }
  }();
  return {buffer.untyped_data(), dtype, {buffer.dimensions().begin(), buffer.dimensions().size()}};
}

void BindBuffers(const Signature& signature, ffi::RemainingArgs args, ffi::RemainingRets rets,
                 Call& call) {
  const size_t num_operands = signature.num_operands(), num_results = signature.num_results();
  if (args.size() != num_operands || rets.size() < num_results || rets.size() > num_results + 1) {
    throw InvalidArgument("takes " + std::to_string(num_operands) + " operands and " +
                          std::to_string(num_results) + " results, got " +
                          std::to_string(args.size()) + " and " + std::to_string(rets.size()));
  }
  RawBuffer operands[Call::kMaxBuffers], results[Call::kMaxBuffers];
  for (size_t i = 0; i < num_operands; ++i) {
    operands[i] = Unwrap(Checked(args.get<ffi::AnyBuffer>(i), "operand"));
  }
  for (size_t i = 0; i < num_results; ++i) {
    results[i] = Unwrap(*Checked(rets.get<ffi::AnyBuffer>(i), "result"));
  }
  signature.Bind(operands, results, call);
  if (rets.size() > num_results) {
    const ffi::AnyBuffer workspace = *Checked(rets.get<ffi::AnyBuffer>(num_results), "workspace");
    Require(workspace.element_type() == ffi::U8, "an extra result is workspace and must be uint8");
    call.workspace = workspace.untyped_data();
    call.workspace_bytes = workspace.size_bytes();
  }
}

void BindAttributes(const Signature& signature, const XLA_FFI_Attrs& given, Call& call) {
  for (const auto& [name, type] : signature.attributes()) {
    Attribute& attribute = call.attributes[call.num_attributes++] = {name, 0, 0};
    switch (type) {
      case Signature::AttributeType::kBool:
        attribute.integer = ReadAttribute<bool>(given, name, XLA_FFI_DataType_PRED, "bool");
        break;
      case Signature::AttributeType::kInt64:
        attribute.integer = ReadAttribute<int64_t>(given, name, XLA_FFI_DataType_S64, "int64");
        break;
      case Signature::AttributeType::kFloat64:
        attribute.real = ReadAttribute<double>(given, name, XLA_FFI_DataType_F64, "float64");
        break;
    }
  }
}

ffi::Error Execute(const Target& target, ffi::RemainingArgs args, ffi::RemainingRets rets,
                   const XLA_FFI_Attrs* attributes, Call& call) {
  return ReportingErrors(target.spec.name, [&] {
    BindBuffers(target.signature, args, rets, call);
    BindAttributes(target.signature, *attributes, call);
    if (target.spec.check) target.spec.check(call);
    if (call.batch > 0) target.run(call);
  });
}

std::unique_ptr<ffi::Ffi> MakeCudaHandler(const Target& target) {
  return ffi::Ffi::Bind()
      .Ctx<ffi::PlatformStream<void*>>()
      .RemainingArgs()
      .RemainingRets()
      .Attrs<const XLA_FFI_Attrs*>()
      .To(
          [&target](void* stream, ffi::RemainingArgs args, ffi::RemainingRets rets,
                    const XLA_FFI_Attrs* attributes) {
            Call call;
            call.stream = stream;
            return Execute(target, args, rets, attributes, call);
          },
          {ffi::Traits::kCmdBufferCompatible});
}

std::unique_ptr<ffi::Ffi> MakeHostHandler(const Target& target) {
  return ffi::Ffi::Bind()
      .Ctx<ffi::ThreadPool>()
      .RemainingArgs()
      .RemainingRets()
      .Attrs<const XLA_FFI_Attrs*>()
      .To([&target](ffi::ThreadPool pool, ffi::RemainingArgs args, ffi::RemainingRets rets,
                    const XLA_FFI_Attrs* attributes) {
        XlaThreadPool threads(pool);
        Call call;
        call.threads = &threads;
        return Execute(target, args, rets, attributes, call);
      });
}

// XLA takes a bare function pointer, so each slot of the table gets a function of its own.
constexpr size_t kMaxTargets = 128;
constexpr auto kEntryPoints = []<size_t... kSlots>(std::index_sequence<kSlots...>) {
  return std::array<XLA_FFI_Handler*, kMaxTargets>{
      [](XLA_FFI_CallFrame* frame) { return Targets()[kSlots].handler->Call(frame); }...};
}(std::make_index_sequence<kMaxTargets>());

struct Library {
  std::string state, error = RegistrationError();
  jaxkernels_library table;

  Library() {
    try {
      state = DescribeLibrary();
    } catch (const std::exception& failure) {
      error = failure.what();
    }
    const std::vector<jaxkernels_target>& rows = internal::Table();
    table = {JAXKERNELS_ABI_VERSION, rows.size(), rows.data(), state.c_str(),
             error.empty() ? nullptr : error.c_str()};
  }
};

}  // namespace

const DeclaredTarget* FindTarget(std::string_view name, Platform platform) {
  for (const Target& target : Targets()) {
    if (target.spec.name == name && target.platform == platform) return &target;
  }
  return nullptr;
}

Registration::Registration(const Spec& spec, void* handler, Platform platform) {
  const char* label =
      PlatformInXla(platform) == Platform::kHost ? internal::kHost : internal::kCUDA;
  internal::Table().push_back(
      {spec.name, label, spec.dtypes, spec.signature, spec.attributes, handler});
}

Registration::Registration(const Spec& spec, void (*run)(const Call&), Platform platform) {
  // A static initialiser that threw would end the process.
  try {
    if (Targets().size() == kMaxTargets) throw std::length_error("a library holds 128 targets");
    const auto entry_point = reinterpret_cast<void*>(kEntryPoints[Targets().size()]);
    Target& target =
        Targets().emplace_back(Target{{spec, Signature(spec), run, platform}, nullptr});
    const bool host = PlatformInXla(platform) == Platform::kHost;
    target.handler = host ? MakeHostHandler(target) : MakeCudaHandler(target);
    Registration{spec, entry_point, platform};
  } catch (const std::exception& failure) {
    RegistrationError() = std::string(spec.name) + ": " + failure.what();
  }
}

}  // namespace jaxkernels

const jaxkernels_library* jaxkernels_get_library(void) {
  static const auto* library = new jaxkernels::Library;
  return &library->table;
}
