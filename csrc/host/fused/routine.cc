#include "host/fused/routine.h"

#include <algorithm>
#include <string>

namespace jaxkernels::fused {
namespace {

Argument ReadArgument(Reader& reader, const Layout& layout, int lanes) {
  const std::string_view name = reader.Text();
  const auto* const last = kDTypeNames + static_cast<int>(DType::kOther);
  const auto* const found = std::find(kDTypeNames, last, name);
  if (found == last) throw InvalidArgument("no target takes " + std::string(name));
  const auto dtype = static_cast<DType>(found - kDTypeNames);
  Argument argument{{}, dtype, reader.List("an extent", 0), 1, ByteSize(RealDType(dtype))};
  if (IsComplex(dtype)) argument.entries = 2;
  int64_t unless_empty = 1;  // A signature multiplies the batch axes alone.
  for (const int64_t extent : argument.shape) {
    unless_empty = CheckedProduct(unless_empty, std::max<int64_t>(extent, 1));
    argument.entries *= extent;
  }
  argument.place = layout.ReadPlace(reader, argument.entries, lanes * argument.entry_bytes);
  return argument;
}

void ReadArguments(Reader& reader, const Layout& layout, Routine& routine) {
  const Signature& signature = routine.target->signature;
  for (const size_t count : {signature.num_operands(), signature.num_results()}) {
    Require(static_cast<size_t>(reader.Length()) == count, "wrong number of operands or results");
    for (size_t i = 0; i < count; ++i) {
      routine.arguments.push_back(ReadArgument(reader, layout, routine.lanes));
    }
  }
}

void ReadAttributes(Reader& reader, const Signature& signature, Call& call) {
  struct Given {
    std::string_view name;
    int64_t type, word;  // Types are numbered as in Signature::AttributeType.
  };
  std::vector<Given> given;
  for (int64_t left = reader.Length(); left > 0; --left) {
    given.push_back({reader.Text(), reader.Word(), reader.Word()});
  }
  for (const auto& [name, type] : signature.attributes()) {
    const auto found = std::ranges::find(given, name, &Given::name);
    if (found == given.end() || found->type != static_cast<int>(type)) {
      throw InvalidArgument("the attribute " + std::string(name) + " is missing or mistyped");
    }
    call.attributes[call.num_attributes++] =
        type == Signature::AttributeType::kFloat64
            ? Attribute{name, 0, std::bit_cast<double>(found->word)}
            : Attribute{name, found->word, 0};
  }
}

void RequireSeparateResults(const Routine& routine) {
  const auto end = [&](const Argument& argument) {
    return argument.place.offset + argument.entries * argument.entry_bytes * routine.lanes;
  };
  for (size_t i = routine.num_operands(); i < routine.arguments.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const Argument &a = routine.arguments[i], &b = routine.arguments[j];
      Require(a.place.in_state != b.place.in_state ||
                  std::max(a.place.offset, b.place.offset) >= std::min(end(a), end(b)),
              "a result overlaps another argument");
    }
  }
}

}  // namespace

Call Routine::Bind(const std::vector<int64_t>& leading_axes) const {
  std::vector<std::vector<int64_t>> shapes(arguments.size(), leading_axes);
  std::vector<RawBuffer> buffers;
  for (size_t i = 0; i < arguments.size(); ++i) {
    shapes[i].insert(shapes[i].end(), arguments[i].shape.begin(), arguments[i].shape.end());
    buffers.push_back({nullptr, arguments[i].dtype, shapes[i]});
  }
  Call bound = call;
  target->signature.Bind(buffers.data(), buffers.data() + num_operands(), bound);
  if (target->spec.check) target->spec.check(bound);
  return bound;
}

std::shared_ptr<const Step> ReadRoutine(Reader& reader, const Layout& layout) {
  const std::string name(reader.Text());
  Routine routine{};
  try {
    routine.target = FindTarget(name);
    Require(routine.target, "this release has no such target for a kernel to call");
    routine.lanes = reader.Within("varying", 0, 1) ? layout.width : 1;
    ReadAttributes(reader, routine.target->signature, routine.call);
    ReadArguments(reader, layout, routine);
    RequireSeparateResults(routine);
    routine.call = routine.Bind({});
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(name + ": " + error.what());
  }
  if (auto direct = DirectRoutine(routine, layout)) return direct;
  return AdaptedRoutine(routine, layout);
}

}  // namespace jaxkernels::fused
