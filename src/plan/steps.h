// The steps by which plan.cpp makes a Plan.
#pragma once

#include "convoy/plan/plan.h"

namespace convoy {

/// Lays out the variables on the host, or those in the device's arena.
FlatLayout lay_out(const Graph& graph, bool on_host);

/// The chunks from the first to the last of the variables that the phase contributes to, or of just
/// the parameters among them.
Range chunks_of(const Phase& phase, const Graph& graph, const FlatLayout& flat, bool parameters);

/// Sets the plan's norm_parts and norm_rows.
void cut_norm(const Phase& phase, const Graph& graph, const FlatLayout& flat, PhasePlan& plan);

/// Adds regions for the weights that the graph's programs read in 16 bits, and sets plan.rounded.
void add_rounded_weights(Plan& plan, const Graph& graph);

/// Returns the floats of the flat layout that a value reads. They are empty unless it stands for a
/// variable in this memory.
Range floats_read(const Value& value, const FlatLayout& flat);

/// Cuts the chunks into buckets, in the order in which the backward pass is done with them. Sets
/// just their `chunks` and `ready_after`. Without `overlap` there is one.
std::vector<Bucket> cut_buckets(const Program& program, const FlatLayout& flat, Range chunks,
                                bool overlap);

/// Cuts a phase's program where it first reads each bucket of any phase, and where it is done with
/// each of its own.
std::vector<Segment> cut_segments(const Program& program, const PhasePlan& phase, const Plan& plan);

/// Spilled sums come back through a window of this part of a sum. With more and smaller pieces, the
/// host would wait for the stream before it could start the next slot.
constexpr int64_t windows_per_sum = 16;

/// Makes ranks that swap subtrees do so in pieces, and adds the small area that those pass through.
/// Each rank must have a slot.
void add_staging(const std::vector<PartialSum>& mine, int64_t slot_count,
                 const Placement& placement, Plan& plan);

/// Schedules the bucket's sum across ranks, given this rank's own subtrees. Adds the buffers that
/// it receives into to `plan`.
void plan_exchange(Bucket& bucket, const std::vector<PartialSum>& mine, int64_t slot_count,
                   const Placement& placement, Plan& plan);

/// The part of verify() that follows each partial sum from its slots to the totals.
void verify_sums(const Plan& plan, const PhasePlan& phase, int64_t slot_count);

}  // namespace convoy
