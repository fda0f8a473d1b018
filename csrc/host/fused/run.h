// Running a program over its batch. Both functions return whether a group gave up.
#pragma once

#include "host/fused/interruption.h"
#include "host/fused/program.h"
#include "host/scratch.h"
#include "registry/call.h"

namespace jaxkernels::fused {

// For a program without votes.
bool RunChunks(const Program& program, void* const* buffers, ThreadPool& pool);

// For a program with votes.
bool RunInLockstep(const Program& program, void* const* buffers, ThreadPool& pool);

// What a thread needs to make a frame. It may be used after the call has ended.
struct FrameRecipe {
  FrameRecipe(const Program& program, void* const* buffers, Interruption& interruption)
      : scratch_bytes(program.layout.scratch_bytes), workspace_bytes(program.workspace_bytes) {
    frame.buffers = buffers;
    frame.steps = program.steps.data();
    frame.interruption = &interruption;
  }

  Frame frame{};
  int64_t scratch_bytes, workspace_bytes;
};

// A frame, and the calling thread's memory behind it.
class ThreadFrame : public Frame {
 public:
  explicit ThreadFrame(const FrameRecipe& recipe)
      : Frame(recipe.frame), memory_(recipe.scratch_bytes + recipe.workspace_bytes) {
    scratch = memory_.data();
    workspace = scratch + recipe.scratch_bytes;
  }

 private:
  Scratch<std::byte> memory_;
};

// Ends the call because the kernel returned `exit`, which neither finishes nor is a vote in order.
void Interrupt(const Program& program, Exit exit, Interruption& interruption);

}  // namespace jaxkernels::fused
