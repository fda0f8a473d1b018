// Parses a target's signature and checks the buffers of a call against it.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "registry/call.h"
#include "registry/target.h"

namespace jaxkernels {

// A buffer as XLA hands it over.
struct RawBuffer {
  void* data;
  DType dtype;
  std::span<const int64_t> shape;
};

class Signature {
 public:
  enum class AttributeType { kBool, kInt64, kFloat64 };
  struct AttributeField {
    std::string_view name;
    AttributeType type;
  };

  explicit Signature(const Spec& spec);

  size_t num_operands() const { return operands_.size(); }
  size_t num_results() const { return results_.size(); }
  const std::vector<AttributeField>& attributes() const { return attributes_; }

  // The number of batch axes in a call whose first result has this rank.
  size_t BatchRank(size_t result_rank) const { return result_rank - results_[0].core.size(); }

  // Fills in the dtype, batch, sizes and buffers of `call`, or throws InvalidArgument.
  void Bind(const RawBuffer* operands, const RawBuffer* results, Call& call) const;

  // The same for a call without data, which has these `sizes` by letter and shares no operand.
  void Assume(std::string_view dtype, int64_t batch, const int64_t* sizes, Call& call) const;

 private:
  enum class Typing { kSame, kReal, kComplex, kFixed, kAny };
  struct Field {
    std::string_view name;
    Typing typing = Typing::kSame;
    DType fixed = DType::kOther;
    std::vector<char> core;
    bool shared = false;
  };

  static std::vector<Field> ParseFields(std::string_view text);
  static DType TypeOf(const Field& field, DType first, DType given);
  static Extent ExtentOf(const Field& field, DType dtype, const Call& call);
  static Buffer BindField(const Field& field, const RawBuffer& buffer,
                          std::span<const int64_t> batch_shape, Call& call);

  std::vector<Field> operands_, results_;
  std::vector<AttributeField> attributes_;
  std::string_view dtype_names_;
  unsigned dtype_set_ = 0;
};

}  // namespace jaxkernels
