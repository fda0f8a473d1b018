// An operation is a class template over T, a lane type or Complex of one, with two members:
//   Operation(Plan<T>& plan)   reads sizes and attributes, and asks for the arrays that it needs;
//   Run(team, work) const      computes the results, where work(array) is an array's Matrix.
// A platform's driver places the arrays, fills those of the operands, and stores those of the
// results. It may construct an operation several times, to try out placements.
#pragma once

#include "algorithms/core/shapes.h"
#include "algorithms/core/team.h"

namespace jaxkernels::inline JK_ISA {

template <class Entry>
struct Array {
  int64_t offset;  // In bytes, for the first of the teams that share a memory.
  Index stride;
  int pitch;     // The bytes from one team's array to the next's.
  bool spilled;  // Whether it is in a GPU's workspace, for want of shared memory.

  constexpr Array FromRow(int64_t row) const {
    return {offset + int64_t{sizeof(Entry)} * row * stride, stride, pitch, spilled};
  }
};

// A member's way between a buffer and an array, in reals. With no rows, there is none.
template <class V>
struct Passage {
  Array<V> array;
  int rows, length;
  bool integers;
};

// An operand that is only read, and perhaps not even that. Viewing it may copy it.
template <class Entry>
struct Input {
  int index;
  Extent extent;
  Passage<RealOf<Entry>> passage;
};

// A result that is seldom read again, so that a GPU's team does better to write it in place.
template <class Entry>
struct Output {
  int index;
  Extent extent;
  Array<Entry> array;
};

// A driver's choices.
struct Placement {
  int team_size = 1;
  int teams = 1;  // That share a memory.
  bool outputs_in_place = false;
  unsigned spilled = 0;  // A bit for each array, in the order in which they are asked for.
};

// What more threads in a team cost.
enum class Sharing {
  kCheap,
  kRepeatsWork  // Each repeats a long scalar computation, such as making a rotation.
};

// What a plan has come to, for its driver.
template <class V>
struct Needs {
  static constexpr int kMostArrays = 32;

  int arrays = 0;
  int64_t array_bytes[kMostArrays] = {};  // For one team, as are the next two.
  int64_t bytes = 0, spilled_bytes = 0;
  Passage<V> loads[Shapes::kMaxBuffers] = {}, stores[Shapes::kMaxBuffers] = {};
  unsigned written = 0;   // A bit for each result.
  unsigned in_place = 0;  // And for each operand that is read where it lies.
  double products = 0;    // Multiply-adds, roughly.
  int width = 1;          // The threads that a member can keep busy.
  Sharing sharing = Sharing::kCheap;
  bool too_large = false;
  const char* mistake = nullptr;  // In the operation.
};

template <class T>
class Plan {
  using V = RealOf<T>;

 public:
  constexpr explicit Plan(const Shapes& shapes, Placement placement = {})
      : shapes_(shapes), placement_(placement) {
    for (int i = 0; i < shapes.num_operands + shapes.num_results; ++i) {
      const Extent& extent = i < shapes.num_operands
                                 ? shapes.operand_extents[i]
                                 : shapes.result_extents[i - shapes.num_operands];
      needs_.too_large |= extent.Entries() * extent.parts >= kMostReals;
      const int64_t side = Min(Max<int64_t>(extent.rows, extent.columns), kMostReals);
      needs_.width = Max(needs_.width, static_cast<int>(side));
      needs_.products += 0.5 * extent.rows * extent.Entries();
    }
  }

  constexpr int Size(char letter) {
    const bool known = letter >= 'a' && letter <= 'z' && shapes_.Size(letter) >= 0;
    return Check(known, "asks for a size that its signature lacks") ? shapes_.Size(letter) : 0;
  }
  constexpr bool Flag(std::string_view name) { return Find(name).integer != 0; }
  constexpr int64_t Integer(std::string_view name) { return Find(name).integer; }
  constexpr double Real(std::string_view name) { return Find(name).real; }

  // An array that is not initialised.
  template <class Entry = T>
  constexpr Array<Entry> Scratch(int64_t rows, int64_t columns) {
    // Odd strides keep a column out of a few cache sets, or out of one bank.
    const bool padded = rows > 1 && (columns >= 16 || placement_.team_size > 1);
    const int64_t stride = padded ? columns | 1 : columns;
    if (!Check(rows >= 0 && columns >= 0, "asks for an array of negative size") ||
        !Check(needs_.arrays < Needs<V>::kMostArrays, "asks for more than 32 arrays")) {
      return {};
    }
    if (rows > 0 && stride > kMostReals / rows) {
      needs_.too_large = true;
      return {};
    }
    const int64_t bytes = Spacing(rows, stride) * int64_t{sizeof(Entry)};
    const bool spilled = placement_.spilled >> needs_.arrays & 1;
    int64_t& used = spilled ? needs_.spilled_bytes : needs_.bytes;
    const int64_t offset = (used + alignof(Entry) - 1) / alignof(Entry) * alignof(Entry);
    used = offset + bytes;
    needs_.array_bytes[needs_.arrays++] = bytes;
    return {offset * placement_.teams, static_cast<Index>(stride), static_cast<int>(bytes),
            spilled};
  }

  // An array that starts as a copy of an operand. Entries are T, RealOf<T> or Complex of that.
  template <class Entry = T>
  constexpr Array<Entry> Operand(int index) {
    return Operand(index, ArrayFor<Entry>(OperandExtent(index)));
  }
  // An array that ends as a result.
  template <class Entry = T>
  constexpr Array<Entry> Result(int index) {
    return Result(index, ArrayFor<Entry>(ResultExtent(index)));
  }

  // The same for the top left corner of an array that is there already.
  template <class Entry>
  constexpr Array<Entry> Operand(int index, Array<Entry> array) {
    const Passage<V> passage = Connect(OperandExtent(index), array);
    if (!needs_.mistake) needs_.loads[index] = passage;
    return array;
  }
  template <class Entry>
  constexpr Array<Entry> Result(int index, Array<Entry> array) {
    const Passage<V> passage = Connect(ResultExtent(index), array);
    if (needs_.mistake) return array;
    needs_.stores[index] = passage;
    needs_.written |= 1u << index;
    return array;
  }

  template <class Entry = T>
  constexpr Input<Entry> OperandInPlace(int index) {
    const Extent extent = OperandExtent(index);
    if (!needs_.mistake) needs_.in_place |= 1u << index;
    return {index, extent, kOnGpu ? Passage<V>{} : Connect(extent, ArrayFor<Entry>(extent))};
  }
  template <class Entry = T>
  constexpr Output<Entry> ResultInPlace(int index) {
    if (!placement_.outputs_in_place) return {index, ResultExtent(index), Result<Entry>(index)};
    needs_.written |= 1u << index;
    return {index, ResultExtent(index), {}};
  }

  // Replaces the guesses from the buffers' shapes.
  constexpr void Expect(double products, int64_t width, Sharing sharing = Sharing::kCheap) {
    needs_.products = products;
    needs_.width = static_cast<int>(Min(Max<int64_t>(width, 1), kMostReals));
    needs_.sharing = sharing;
  }

  constexpr const Needs<V>& Finish() {
    Check(needs_.written + 1 == 1u << shapes_.num_results, "leaves a result without an array");
    return needs_;
  }

 private:
  static constexpr int64_t kMostReals = INT32_MAX;

  constexpr bool Check(bool condition, const char* mistake) {
    if (!condition && !needs_.mistake) needs_.mistake = mistake;
    return condition;
  }

  constexpr Attribute Find(std::string_view name) {
    const Attribute* found = shapes_.FindOrNull(name);
    return Check(found, "asks for an attribute that it does not declare") ? *found : Attribute{};
  }

  constexpr Extent OperandExtent(int index) {
    const bool known = index >= 0 && index < shapes_.num_operands;
    return Check(known, "asks for an operand that its signature lacks")
               ? shapes_.operand_extents[index]
               : Extent{};
  }
  constexpr Extent ResultExtent(int index) {
    const bool known = index >= 0 && index < shapes_.num_results;
    return Check(known, "asks for a result that its signature lacks")
               ? shapes_.result_extents[index]
               : Extent{};
  }

  template <class Entry>
  constexpr Array<Entry> ArrayFor(const Extent& extent) {
    return Scratch<Entry>(extent.rows, extent.columns);
  }

  template <class Entry>
  constexpr Passage<V> Connect(const Extent& extent, Array<Entry> array) {
    constexpr int kParts = sizeof(Entry) / sizeof(V);
    Check(extent.parts == kParts, "gives a buffer an array of another type");
    if (extent.Entries() == 0 || needs_.too_large) return {};
    return {{array.offset, array.stride * kParts, array.pitch, array.spilled},
            static_cast<int>(extent.rows),
            extent.columns * kParts,
            extent.integers};
  }

  // Teams that share a warp start an odd multiple of their size apart, to use different banks.
  constexpr int64_t Spacing(int64_t rows, int64_t stride) const {
    const int64_t entries = rows * stride, unit = rows > 1 ? placement_.team_size : 1;
    if (!kOnGpu || placement_.team_size >= 32 || entries == 0) return entries;
    return ((entries + unit - 1) / unit | 1) * unit;
  }

  const Shapes& shapes_;
  Placement placement_;
  Needs<V> needs_;
};

}  // namespace jaxkernels::inline JK_ISA
