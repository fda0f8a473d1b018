#include "host/fused/run.h"

#include <string>

#include "host/parallel.h"

namespace jaxkernels::fused {
namespace {

int64_t FirstGroup(const Layout& layout, int64_t chunk) {
  if (layout.chunks == layout.groups) return chunk;
  return static_cast<__int128>(chunk) * layout.groups / layout.chunks;
}

}  // namespace

void Interrupt(const Program& program, Exit exit, Interruption& interruption) {
  if (exit == Exit::kGaveUp && program.layout.gave_up) return interruption.GiveUp();
  interruption.Fail(std::make_exception_ptr(
      InvalidArgument("the kernel returned " + std::to_string(static_cast<int>(exit)) +
                      ", which its plan does not provide for")));
}

bool RunChunks(const Program& program, void* const* buffers, ThreadPool& pool) {
  const Layout& layout = program.layout;
  Interruption interruption;
  const FrameRecipe recipe(program, buffers, interruption);
  const double nanoseconds = layout.nanoseconds * layout.groups / layout.chunks;
  ParallelFor(pool, layout.chunks, nanoseconds, [&](int64_t begin, int64_t end) {
    ThreadFrame frame(recipe);
    int64_t group = FirstGroup(layout, begin);
    for (frame.chunk = begin; frame.chunk < end; ++frame.chunk) {
      program.ClearSums(frame);
      for (const int64_t stop = FirstGroup(layout, frame.chunk + 1); group < stop; ++group) {
        if (interruption.requested()) return;
        program.Aim(frame, group);
        const Exit exit = program.kernel(&frame);
        if (exit != Exit::kFinished) return Interrupt(program, exit, interruption);
      }
    }
  });
  return interruption.Conclude();
}

}  // namespace jaxkernels::fused
