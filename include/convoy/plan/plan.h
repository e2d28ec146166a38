// One rank's memory, and the order of its work in a step. Offsets are bytes into the arena.
// A *slot* is the place of a micro-batch in the batch. A *lane* works through some slots in turn.
#pragma once

#include <string>

#include "convoy/graph/graph.h"
#include "convoy/plan/accumulation.h"
#include "convoy/plan/program_plan.h"

namespace convoy {

/// Ranks share out the variables in chunks of this many floats.
constexpr int64_t chunk_floats = 4096;

/// A chunk's share of the gradient norm is this many partial sums.
constexpr int64_t norm_floats_per_chunk = 64;

/// Such a variable shares no chunk with another, so that it can move to the host and leave every
/// sum as it was.
inline bool has_own_chunks(const Variable& variable) {
  return element_count(variable.shape) >= chunk_floats;
}

/// One memory's variables side by side, with padding between them. Sums of contributions and
/// optimizer state are laid out the same way. An update runs across the padding, but in the sums it
/// stays zero, since the norm includes it. Positions count floats.
struct FlatLayout {
  std::vector<Range> variables;  ///< Each variable's floats; empty if it lies elsewhere.
  /// The floats that each variable of 16 bits takes up, after all others. No sum, exchange or
  /// update touches these, so their entries in `variables` are empty.
  std::vector<Range> half_variables;
  int64_t chunks = 0;          ///< These hold the variables that get contributions, and come first.
  int64_t variable_bytes = 0;  ///< The size of all variables, with their padding.

  int64_t floats() const { return chunks * chunk_floats; }
  int64_t bytes() const { return byte_count({floats()}, DType::f32); }
  /// Returns where a contribution lands, which is empty if its variable lies in the other memory.
  Range floats_of(const Contribution& contribution, const Program& program) const;
};

/// Floats of the flat layout that are kept in 16 bits too.
struct RoundedRun {
  Range floats;
  DType type = DType::bf16;
  int64_t offset = 0;

  int64_t offset_of(int64_t position) const {
    return offset + (position - floats.begin) * size_of(type);
  }
};

/// A run of slots that one stream works through, with activations of its own.
struct Lane {
  int64_t activations = 0;
  int64_t first_sums = 0;  ///< Its first buffer of sums, which is free between steps.
  std::vector<SlotRun> slots;
};

struct Transfer {
  int peer = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
  // What the message holds, for verify(): the sum over these slots, from this chunk on.
  Range slots;
  int64_t first_chunk = 0;
};

struct ReduceRound {
  std::vector<SumMove> fetches;  ///< These precede the messages.
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  std::vector<Addition> additions;
};

/// One round of an all-gather. It counts in chunks, to serve any array with a fixed size per chunk.
struct GatherRound {
  struct Part {
    int peer = 0;
    Range chunks;
  };
  std::vector<Part> sends;
  std::vector<Part> receives;
};

/// Chunks that are summed across ranks together. After `reduce`, a rank holds the batch's totals
/// for its own share of them, and updates that. `gather` then brings it everyone else's results.
struct Bucket {
  Range chunks;
  int64_t ready_after = 0;  ///< After so many nodes, the last slot is done with these chunks.
  std::vector<Addition> additions;  ///< What is left of the sum within the rank.
  std::vector<SumMove> moves;       ///< Likewise, after the additions.
  std::vector<ReduceRound> reduce;
  Range own_chunks;
  int64_t totals = 0;
  int64_t state_position = 0;  ///< The float at which its share starts in the optimizer state.
  std::vector<GatherRound> gather;
  int mark = 0;  ///< The engine's mark that is set once its variables are whole again.

  Range floats() const { return {chunks.begin * chunk_floats, chunks.end * chunk_floats}; }
  Range own_floats() const {
    return {own_chunks.begin * chunk_floats, own_chunks.end * chunk_floats};
  }
};

/// A run of a program's nodes, between two points at which it meets the exchange.
struct Segment {
  Range nodes;
  std::vector<int> marks;  ///< A lane's first slot waits for these marks before the segment.
};

struct Region {
  std::string purpose;
  int64_t offset = 0;
  int64_t bytes = 0;
};

/// Chunks whose squares are added up by themselves: a phase's small parameters together, or one
/// with chunks of its own. The rows are then added in order, whichever memory each comes from.
struct NormPart {
  Range chunks;
  int64_t row = 0;
};

struct PhasePlan {
  ProgramPlan program;
  Range chunks;            ///< The chunks that the phase sums and exchanges.
  Range parameter_chunks;  ///< The chunks that hold its parameters, and nothing else.
  /// They are summed in this order, and gathered in the reverse, which the forward pass needs.
  std::vector<Bucket> buckets;
  std::vector<Segment> segments;  ///< They cover the program, and one ends at each `ready_after`.
  int64_t scalars = 0;
  std::vector<NormPart> norm_parts;  ///< The parts in this memory, if the norm is needed.
  int64_t norm_rows = 0;             ///< The number of parts in both memories.
  int64_t chunk_squares = 0;         ///< One row per parameter chunk.
  int64_t part_squares = 0;          ///< One row per part, then one for their total.
  int64_t divisor = 0;               ///< One row for the gradients' divisor.
  int64_t part_table = 0;            ///< Three int64s for each of `norm_parts`.
};

/// Floats of a bucket's share whose optimizer state lies together, in one memory.
struct StateRun {
  Range floats;          ///< Their place in the flat layout.
  int64_t position = 0;  ///< Their start in the arrays of the memory that holds them.
  bool is_streamed = false;
};

/// Optimizer state, for this rank's chunks only. Each list has an array per state name.
struct StatePlan {
  std::vector<int64_t> resident;
  int64_t resident_floats = 0;
  /// The rest lies in the host's arena, and an update passes it through the windows.
  std::vector<int64_t> streamed;
  int64_t streamed_floats = 0;
  std::vector<int64_t> windows;
  int64_t window_floats = 0;

  /// Cuts this rank's share of a bucket into runs, of which each streamed one fits a window.
  std::vector<StateRun> runs_of(const Bucket& bucket) const;
  int64_t offset_of(const StateRun& run, size_t array) const;
};

/// What a device needs to hold only some of a lane's partial sums; see accumulation.h.
struct SpillPlan {
  int64_t host_bytes = 0;  ///< Of the spill area.
  int64_t window = 0;      ///< Spilled sums pass through this, to be added.
  int64_t window_floats = 0;
  /// Unless `piece_chunks` is 0, ranks swap subtrees in pieces of that size, through `staging`.
  int64_t staging = 0;
  int64_t piece_chunks = 0;
};

struct Plan {
  FlatLayout flat;
  std::vector<PhasePlan> phases;
  ProgramPlan eval;
  std::vector<ProgramPlan> eval_ends;
  ProgramPlan sample;
  ProgramPlan prefill;
  int64_t activation_bytes = 0;  ///< Each lane has what the largest program needs.

  Range slots;              ///< This rank's slots. A surplus rank has none.
  std::vector<Lane> lanes;  ///< There is at least one.

  int64_t variables = 0;  ///< The offset of the flat layout.
  std::vector<RoundedRun> rounded;
  StatePlan state;
  SpillPlan spills;
  /// Where a device that runs ahead receives the next slot's feeds, if it has one lane.
  int64_t inbox = not_placed;
  int marks = 0;
  int64_t recorded_launches = 0;  ///< The most launches that CUDA graphs may hold. It may be 0.

  std::vector<Region> regions;
  int64_t arena_bytes = 0;
  int64_t link_check_bytes = 0;  ///< For the check of the links, which precedes the arena.

  /// The arena in RAM, where a device leaves anything there. That plan has the host's variables,
  /// their sums and their exchange. Its one lane has the same slots, and holds the programs' host
  /// areas.
  std::shared_ptr<Plan> host;

  int64_t device_bytes() const { return arena_bytes + link_check_bytes; }

  /// Where programs read a variable, or a part of one, in the value's type.
  int64_t offset_of_variable(const Value& value) const;

  /// Appends a region and returns its offset.
  int64_t add_region(const std::string& purpose, int64_t bytes);
};

struct Placement {
  int rank = 0;
  int ranks = 1;
  int streams = 1;                   ///< A plan that uses the host takes only one.
  int64_t streamed_state_bytes = 0;  ///< So much of the optimizer state stays in RAM, or all of it.
  bool uses_graphs = true;           ///< Whether a GPU may record CUDA graphs.
  /// Unless it is 0, the device has one lane and at most so many buffers of sums, and spills the
  /// other sums. It is then at least 2, and the same on all ranks.
  int most_sum_buffers = 0;
};

/// The size of all of a program's feeds side by side, each aligned.
int64_t feed_bytes(const Program& program);

/// Takes additions over all chunks, and returns the part of each that covers `chunks`.
std::vector<Addition> narrowed(std::vector<Addition> additions, Range chunks);
std::vector<SumMove> narrowed(std::vector<SumMove> moves, Range chunks);

/// Plans one rank's memory and work, and verifies the result.
Plan make_plan(const Graph& graph, const DeviceModel& device, const Placement& placement);

// The two halves of make_plan(), without verification. The first gives what all ranks share.
Plan plan_programs(const Graph& graph, const DeviceModel& device);
Plan place_rank(Plan plan, const Graph& graph, const DeviceModel& device, Placement placement);

/// Returns the plan of the rank with the largest arena, but with the largest host arena and spill
/// area and the most recorded launches that any rank has.
Plan place_largest_rank(const Plan& common, const Graph& graph, const DeviceModel& device,
                        Placement placement);

/// Verifies all programs, that all that the plan refers to lies in regions that do not overlap, and
/// that the totals are those of the tree of sums.
void verify(const Plan& plan, const Graph& graph, const DeviceModel& device);

}  // namespace convoy
