// Steps that move a group's members between a buffer and an array of lanes.
#pragma once

#include <memory>
#include <vector>

#include "host/fused/frame.h"
#include "host/isa.h"

namespace jaxkernels::fused {

struct Layout;
class Reader;

struct Axis {
  int64_t extent, stride;  // In entries of the buffer.
};

struct Run {
  int64_t extent, stride;
  int64_t array_stride;  // In entries too: a multiple of the width.
};

struct Transfer : Step {
  Place place;
  int64_t buffer;
  int width;
  Axis lanes;                    // The last axis of the batch,
  std::vector<Axis> outer_axes;  // and those before it, last first.
  Run inner;                     // A member's contiguous run, if it has one.
  std::vector<Run> outer_runs;
  int64_t prefetch_bytes;  // Of a group, if the next one follows it in the buffer.

  // Where `member` starts, and its coordinate along `lanes`.
  struct Position {
    int64_t start, along;
  };
  Position Locate(int64_t member) const;

  // Where each lane's member starts.
  void LocateLanes(const Frame& frame, Position first, int64_t* starts) const;
};

// Adds the members into their chunk's row of the buffer.
struct Sum : Step {
  Place place;
  int64_t buffer, entries, row_bytes;
  int width;
};

enum class Direction { kRead, kWrite };

// A transfer of whole members, which lie one after another in `buffer`.
Transfer DenseTransfer(const Layout& layout, Direction direction, Place place, int64_t buffer,
                       int64_t entries, int64_t entry_bytes);

std::shared_ptr<const Transfer> ReadTransfer(Reader& reader, const Layout& layout, Direction);
std::shared_ptr<const Sum> ReadSum(Reader& reader, const Layout& layout);

// Defined in host/lanes. The instruction set's vectors must divide a row of the array.
template <Isa>
Step::Function TransferInLanes(const Transfer& transfer, Direction direction, int64_t entry_bytes);
template <Isa>
Step::Function SumInLanes(bool floating, int64_t entry_bytes);

}  // namespace jaxkernels::fused
