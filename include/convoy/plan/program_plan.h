// Where a program's values and workspaces lie, within one area of the arena. What runs on the host
// beside a GPU has a second area, in RAM.
#pragma once

#include "convoy/graph/lowering.h"

namespace convoy {

constexpr int64_t not_placed = -1;

struct ProgramPlan {
  /// One offset for each value. Variables, their views and contributions lie elsewhere, and are
  /// not_placed.
  std::vector<int64_t> value_offsets;
  std::vector<int64_t> workspace_offsets;  ///< One for each node; not_placed if it needs none.
  int64_t bytes = 0;
  int64_t peak_live_bytes = 0;  ///< The least that any placement would need.
  int64_t unshared_bytes = 0;   ///< The size if no two buffers shared memory.
  int64_t host_bytes = 0;
  int64_t launches = 0;  ///< The number of launches, which is counted only for a GPU.
};

/// A view lies inside its input, and keeps that alive. An op writes over an input where it may and
/// nothing reads that memory later. Each buffer goes to the
/// lowest offset that is free for its whole life.
ProgramPlan plan_program(const Program& program, const DeviceModel& device);

/// Walks through the program, sharing no logic with the planner, and throws if a buffer is
/// misaligned, out of bounds, or overwritten before its last use.
void verify(const ProgramPlan& plan, const Program& program, const DeviceModel& device);

}  // namespace convoy
