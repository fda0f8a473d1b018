#include "host/fused/transfer.h"

#include <algorithm>

#include "host/fused/layout.h"

namespace jaxkernels::fused {
namespace {

// The same walk with the fewest axes, and at least one.
std::vector<Axis> Merged(const std::vector<Axis>& axes) {
  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
    if (axis.extent == 1) continue;
    if (!merged.empty() && merged.back().stride == axis.extent * axis.stride) {
      merged.back() = {merged.back().extent * axis.extent, axis.stride};
    } else {
      merged.push_back(axis);
    }
  }
  if (merged.empty()) merged.push_back({1, 1});
  return merged;
}

void SetRuns(const std::vector<Axis>& member, Transfer& transfer) {
  std::vector<Run> runs;
  int64_t array_stride = transfer.width;
  for (auto axis = member.rbegin(); axis != member.rend(); ++axis) {
    runs.push_back({axis->extent, axis->stride, array_stride});
    array_stride *= axis->extent;
  }
  auto inner = std::ranges::find(runs, 1, &Run::stride);
  if (inner == runs.end()) inner = runs.begin();
  transfer.inner = *inner;
  runs.erase(inner);
  transfer.outer_runs.assign(runs.rbegin(), runs.rend());
}

Transfer MakeTransfer(const Layout& layout, Direction direction, Place place, int64_t buffer,
                      const std::vector<Axis>& batch, const std::vector<Axis>& member,
                      int64_t entries, int64_t entry_bytes) {
  Transfer transfer{};
  if (entries == 0) {
    transfer.run = [](const Step&, const Frame&) noexcept {};
    transfer.buffer = buffer;
    return transfer;
  }
  transfer.place = place;
  transfer.buffer = buffer;
  transfer.width = layout.width;
  const std::vector<Axis> axes = Merged(batch);
  transfer.lanes = axes.back();
  transfer.outer_axes.assign(axes.rbegin() + 1, axes.rend());
  SetRuns(Merged(member), transfer);
  const int64_t row_bytes = layout.width * entry_bytes;
  transfer.prefetch_bytes = transfer.lanes.stride == entries ? entries * row_bytes : 0;
  WithIsa(layout.IsaForRows(row_bytes), [&]<Isa kIsa>() {
    transfer.run = TransferInLanes<kIsa>(transfer, direction, entry_bytes);
  });
  return transfer;
}

// The offset of the last entry that the axes reach. None of them is empty.
int64_t Reach(const std::vector<Axis>& axes) {
  int64_t reach = 0;
  for (const Axis& axis : axes) {
    reach = std::min(reach + CheckedProduct(axis.extent - 1, axis.stride), kLargestCount);
  }
  return reach;
}

int64_t ReadBuffer(Reader& reader, const Layout& layout) {
  const int64_t buffer = reader.Within("a buffer's number", 0, std::ssize(layout.buffer_bytes) - 1);
  Require(buffer != layout.states, "a transfer uses the states buffer");
  return buffer;
}

}  // namespace

Transfer::Position Transfer::Locate(int64_t member) const {
  // On many processors a narrow division takes a third of the time.
  const auto take_coordinate = [&](int64_t extent) {
    const int64_t whole = member;
    member = whole < extent ? 0
             : whole >> 32  ? whole / extent
                            : static_cast<uint32_t>(whole) / static_cast<uint32_t>(extent);
    return whole - member * extent;
  };
  const int64_t along = take_coordinate(lanes.extent);
  int64_t start = along * lanes.stride;
  for (const Axis& axis : outer_axes) start += take_coordinate(axis.extent) * axis.stride;
  return {start, along};
}

void Transfer::LocateLanes(const Frame& frame, Position position, int64_t* starts) const {
  starts[0] = position.start;
  for (int lane = 1; lane < width; ++lane) {
    if (lane < frame.members) {
      position.start += lanes.stride;
      if (++position.along == lanes.extent) position = Locate(frame.first + lane);
    }
    starts[lane] = position.start;
  }
}

Transfer DenseTransfer(const Layout& layout, Direction direction, Place place, int64_t buffer,
                       int64_t entries, int64_t entry_bytes) {
  Transfer transfer = MakeTransfer(layout, direction, place, buffer, {{layout.width, entries}},
                                   {{entries, 1}}, entries, entry_bytes);
  transfer.prefetch_bytes = 0;
  return transfer;
}

std::shared_ptr<const Transfer> ReadTransfer(Reader& reader, const Layout& layout,
                                             Direction direction) {
  const int64_t buffer = ReadBuffer(reader, layout);
  const int64_t entry_bytes = reader.Within("an entry's size", 1, 8);
  Require(std::has_single_bit<uint64_t>(entry_bytes), "an entry must have 1, 2, 4 or 8 bytes");
  const int64_t entries = reader.Within("an array's size", 0);
  const Place place = layout.ReadPlace(reader, entries, layout.width * entry_bytes);

  std::vector<Axis> batch, member;
  Require(reader.Length() == std::ssize(layout.batch_shape),
          "a port needs a stride for each axis of the batch");
  for (const int64_t extent : layout.batch_shape) {
    batch.push_back({extent, reader.Within("a stride", 0)});
  }
  int64_t in_runs = 1;
  for (int64_t left = reader.Length(); left > 0; --left) {
    member.push_back({reader.Within("a run's extent", 0), reader.Within("a stride", 0)});
    in_runs = CheckedProduct(in_runs, member.back().extent);
  }
  Require(in_runs == entries, "a port's runs and its array differ in size");
  Require(entries == 0 || Reach(batch) + Reach(member) < layout.buffer_bytes[buffer] / entry_bytes,
          "a port reaches outside its buffer");
  return std::make_shared<Transfer>(
      MakeTransfer(layout, direction, place, buffer, batch, member, entries, entry_bytes));
}

std::shared_ptr<const Sum> ReadSum(Reader& reader, const Layout& layout) {
  const auto sum = std::make_shared<Sum>();
  sum->buffer = ReadBuffer(reader, layout);
  const int64_t entry_bytes = reader.Word();
  Require(entry_bytes == 4 || entry_bytes == 8, "a sum's entries must have 4 or 8 bytes");
  sum->entries = reader.Within("an array's size", 0);
  sum->place = layout.ReadPlace(reader, sum->entries, layout.width * entry_bytes);
  const bool floating = reader.Within("floating", 0, 1);
  sum->row_bytes = sum->entries * entry_bytes;
  sum->width = layout.width;
  Require(CheckedProduct(layout.chunks, sum->row_bytes) == layout.buffer_bytes[sum->buffer],
          "a sum's buffer must have a row for each chunk");
  WithIsa(layout.IsaForRows(layout.width * entry_bytes),
          [&]<Isa kIsa>() { sum->run = SumInLanes<kIsa>(floating, entry_bytes); });
  return sum;
}

}  // namespace jaxkernels::fused
