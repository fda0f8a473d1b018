#include "registry/signature.h"

#include <algorithm>
#include <climits>
#include <string>

namespace jaxkernels {
namespace {

// Removes and returns what precedes `separator` (everything, if there is none), unpadded.
std::string_view Take(std::string_view& text, std::string_view separator) {
  const size_t end = text.find(separator);
  std::string_view head = text.substr(0, end);
  text.remove_prefix(end == text.npos ? text.size() : end + separator.size());
  head.remove_prefix(std::min(head.find_first_not_of(' '), head.size()));
  return head.substr(0, head.find_last_not_of(' ') + 1);
}

DType ParseDType(std::string_view name) {
  for (int i = 0; i < static_cast<int>(DType::kOther); ++i) {
    if (kDTypeNames[i] == name) return static_cast<DType>(i);
  }
  throw std::logic_error("unknown dtype " + std::string(name));
}

Signature::AttributeType ParseAttributeType(std::string_view name) {
  if (name == "bool") return Signature::AttributeType::kBool;
  if (name == "int64") return Signature::AttributeType::kInt64;
  if (name == "float64") return Signature::AttributeType::kFloat64;
  throw std::logic_error("unknown attribute type " + std::string(name));
}

std::string Format(std::span<const int64_t> shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i) text += (i ? ", " : "") + std::to_string(shape[i]);
  return text + "]";
}

[[noreturn]] void Reject(std::string_view name, const RawBuffer& buffer, const std::string& why) {
  throw InvalidArgument(std::string(name) + " (" + std::string(Name(buffer.dtype)) + ", shape " +
                        Format(buffer.shape) + ") " + why);
}

// An operand is shared along each batch axis where its extent differs from the results'; only
// its first entry there is read. Returns false unless the unshared axes are adjacent.
bool MapSharedAxes(std::span<const int64_t> shape, std::span<const int64_t> batch_shape,
                   Buffer& buffer) {
  int axis = static_cast<int>(batch_shape.size()) - 1;
  const auto shared = [&] { return shape[axis] != batch_shape[axis]; };
  for (; axis >= 0 && (shared() || shape[axis] == 1); --axis) {
    buffer.repeats *= batch_shape[axis];
    buffer.step *= shape[axis];
  }
  for (; axis >= 0 && !shared(); --axis) buffer.count *= shape[axis];
  while (axis >= 0 && (shared() || shape[axis] == 1)) --axis;
  return axis < 0;
}

}  // namespace

Signature::Signature(const Spec& spec) : dtype_names_(spec.dtypes) {
  std::string_view text = spec.signature;
  operands_ = ParseFields(Take(text, "->"));
  results_ = ParseFields(text);
  for (text = spec.attributes; !text.empty();) {
    const std::string_view name = Take(text, ":");
    attributes_.push_back({name, ParseAttributeType(Take(text, ","))});
  }
  for (text = spec.dtypes; !text.empty();) {
    dtype_set_ |= 1u << static_cast<int>(ParseDType(Take(text, ",")));
  }
  if (operands_.empty() || results_.empty() || operands_.size() > Call::kMaxBuffers ||
      results_.size() > Call::kMaxBuffers || attributes_.size() > Call::kMaxAttributes) {
    throw std::logic_error(std::string(spec.name) + " has too many or too few fields");
  }
}

std::vector<Signature::Field> Signature::ParseFields(std::string_view text) {
  constexpr std::string_view kShared = "shared ";
  std::vector<Field> fields;
  while (!text.empty()) {
    Field& field = fields.emplace_back();
    field.name = Take(text, ":");
    field.shared = field.name.starts_with(kShared);
    if (field.shared) field.name.remove_prefix(kShared.size());
    const std::string_view type = Take(text, "(");
    if (type == "real") {
      field.typing = Typing::kReal;
    } else if (type == "complex") {
      field.typing = Typing::kComplex;
    } else if (type == "any") {
      field.typing = Typing::kAny;
    } else if (!type.empty()) {
      field.typing = Typing::kFixed;
      field.fixed = ParseDType(type);
    }
    for (std::string_view core = Take(text, ")"); !core.empty();) {
      const std::string_view letter = Take(core, ",");
      if (letter.size() != 1 || letter[0] < 'a' || letter[0] > 'z') {
        throw std::logic_error("a core dimension is one lower-case letter");
      }
      field.core.push_back(letter[0]);
    }
    Take(text, ",");
  }
  return fields;
}

DType Signature::TypeOf(const Field& field, DType first, DType given) {
  return field.typing == Typing::kSame      ? first
         : field.typing == Typing::kReal    ? RealDType(first)
         : field.typing == Typing::kComplex ? ComplexDType(first)
         : field.typing == Typing::kAny     ? given
                                            : field.fixed;
}

Extent Signature::ExtentOf(const Field& field, DType dtype, const Call& call) {
  Extent extent{1, 1, 0, dtype == DType::kInt32};
  for (const char letter : field.core) {
    // The cap prevents overflow. Plans refuse a buffer that reaches it.
    extent.rows = std::min<int64_t>(extent.rows * extent.columns, INT_MAX);
    extent.columns = call.Size(letter);
  }
  if (extent.integers || dtype == RealDType(call.dtype)) {
    extent.parts = 1;
  } else if (dtype == ComplexDType(call.dtype)) {
    extent.parts = 2;
  }
  return extent;
}

Buffer Signature::BindField(const Field& field, const RawBuffer& raw,
                            std::span<const int64_t> batch_shape, Call& call) {
  const DType dtype = TypeOf(field, call.dtype, raw.dtype);
  if (raw.dtype != dtype) Reject(field.name, raw, "must be " + std::string(Name(dtype)));
  const size_t rank = batch_shape.size() + field.core.size();
  if (raw.shape.size() != rank) Reject(field.name, raw, "must have rank " + std::to_string(rank));

  for (size_t i = 0; i < field.core.size(); ++i) {
    const int64_t extent = raw.shape[batch_shape.size() + i];
    int& size = call.sizes[field.core[i] - 'a'];
    if (extent > INT_MAX) Reject(field.name, raw, "has a core dimension above 2^31 - 1");
    if (size >= 0 && size != extent) {
      Reject(field.name, raw,
             std::string("must have ") + field.core[i] + " = " + std::to_string(size));
    }
    size = static_cast<int>(extent);
  }

  Buffer buffer{raw.data};
  const std::span<const int64_t> shape = raw.shape.first(batch_shape.size());
  if (std::ranges::equal(shape, batch_shape)) {
    buffer.count = call.batch;
  } else if (!field.shared || (call.batch > 0 && std::ranges::count(shape, 0) > 0)) {
    Reject(field.name, raw, "must have batch shape " + Format(batch_shape));
  } else if (call.batch > 0 && !MapSharedAxes(shape, batch_shape, buffer)) {
    Reject(field.name, raw, "is shared along an axis between two that it does not share");
  }
  return buffer;
}

void Signature::Bind(const RawBuffer* operands, const RawBuffer* results, Call& call) const {
  call.dtype = operands[0].dtype;
  if (!(dtype_set_ >> static_cast<int>(call.dtype) & 1)) {
    Reject(operands_[0].name, operands[0], "must be one of " + std::string(dtype_names_));
  }
  const size_t core_rank = results_[0].core.size();
  if (results[0].shape.size() < core_rank) {
    Reject(results_[0].name, results[0], "must have rank at least " + std::to_string(core_rank));
  }
  const auto batch_shape = results[0].shape.first(results[0].shape.size() - core_rank);
  call.batch = 1;
  for (const int64_t extent : batch_shape) call.batch *= extent;

  std::ranges::fill(call.sizes, -1);
  call.num_operands = static_cast<int>(operands_.size());
  call.num_results = static_cast<int>(results_.size());
  for (size_t i = 0; i < operands_.size(); ++i) {
    call.operands[i] = BindField(operands_[i], operands[i], batch_shape, call);
    call.operand_dtypes[i] = operands[i].dtype;
    call.operand_extents[i] = ExtentOf(operands_[i], operands[i].dtype, call);
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    call.results[i] = BindField(results_[i], results[i], batch_shape, call);
    call.result_dtypes[i] = results[i].dtype;
    call.result_extents[i] = ExtentOf(results_[i], results[i].dtype, call);
  }
}

void Signature::Assume(std::string_view dtype, int64_t batch, const int64_t* sizes,
                       Call& call) const {
  Require(batch > 0, "the batch must be positive");
  const DType first = ParseDType(dtype);
  std::vector<int64_t> shapes[2 * Call::kMaxBuffers];
  RawBuffer buffers[2 * Call::kMaxBuffers];
  size_t count = 0;
  for (const auto* fields : {&operands_, &results_}) {
    for (const Field& field : *fields) {
      std::vector<int64_t>& shape = shapes[count] = {batch};
      for (const char letter : field.core) {
        Require(sizes[letter - 'a'] >= 0, "a size is negative");
        shape.push_back(sizes[letter - 'a']);
      }
      buffers[count++] = {nullptr, TypeOf(field, first, first), shape};
    }
  }
  Bind(buffers, buffers + operands_.size(), call);
}

}  // namespace jaxkernels
