// How a lane adds up its slots' contributions in the tree of sums, within a number of buffers.
//
// A lane holds a stack of partial sums, and the deeper ones wait longest for their siblings. Where
// a device may hold only so many, the deepest are *spilled*: they wait in host memory. Every
// addition still runs on the device and joins the same two sums, so spilling changes no bit.
#pragma once

#include <functional>
#include <optional>

#include "convoy/plan/sum_tree.h"

namespace convoy {

/// A step between the arena and the spill area in host memory. It runs on the exchange stream.
struct SumMove {
  enum class Kind {
    spill,  ///< host = device
    fetch,  ///< device = host
    add     ///< device += host
  };
  Kind kind = Kind::spill;
  int64_t device = 0;  ///< A byte offset in the arena.
  int64_t host = 0;    ///< A byte offset in the spill area.
  int64_t count = 0;   ///< Of floats.
};

struct SlotRun {
  int64_t slot = 0;
  int64_t sums = 0;                 ///< The offset of the buffer for the slot's contributions.
  std::vector<Addition> additions;  ///< The additions that follow the slot, over all chunks.
  std::vector<SumMove> moves;       ///< These follow the additions, beside the next slots.
  std::optional<int> sets_mark;     ///< The engine's mark that is set after the moves.
  std::optional<int> follows_mark;  ///< The slot waits for this one, which frees its buffer.
};

struct Accumulation {
  std::vector<SlotRun> slots;
  std::vector<PartialSum> sums;  ///< What the lane ends with. The last is never spilled.
  int spilled_sums = 0;          ///< The most at one time. Each has a place and a mark of its own.
};

struct AccumulationLimits {
  int64_t floats = 0;    ///< Of one sum.
  int most_buffers = 0;  ///< At least 2, or 0 for as many as the tree needs.
  int first_mark = 0;
};

/// Schedules a run of a batch's `slot_count` slots. It calls `new_buffer` for each buffer's offset.
Accumulation accumulate(Range slots, int64_t slot_count, const AccumulationLimits& limits,
                        const std::function<int64_t()>& new_buffer);

/// How many buffers a run of slots needs if nothing is spilled.
int buffers_needed(Range slots, int64_t slot_count);

/// The first of the ranks whose slots need the most buffers.
int rank_with_most_buffers(int ranks, int64_t slot_count);

/// How long a run of slots waits for its moves, if a slot and the move of one sum take so long. The
/// last slot's moves count in full, although buckets hide some of them.
double spilling_seconds(Range slots, int64_t slot_count, int most_buffers, double slot_seconds,
                        double move_seconds);

}  // namespace convoy
