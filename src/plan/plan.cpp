#include "convoy/plan/plan.h"

#include <algorithm>

#include "buckets.h"
#include "convoy/base/error.h"
#include "convoy/device/transport.h"
#include "exchange.h"
#include "flat_layout.h"

namespace convoy {
namespace {

/// Adds a lane that works through `slots`, and returns the partial sums that it ends with.
std::vector<PartialSum> add_lane(Plan& plan, Range slots, int64_t slot_count) {
  Lane& lane = plan.lanes.emplace_back();
  lane.activations = plan.add_region("activations", plan.activation_bytes);
  lane.first_sums = plan.add_region("gradients", plan.flat.bytes());
  std::vector<int64_t> buffers{lane.first_sums};
  SumStack stack(slot_count, plan.flat.floats());
  for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
    const size_t depth = stack.sums().size();
    if (depth == buffers.size()) buffers.push_back(plan.add_region("gradients", plan.flat.bytes()));
    SlotRun& run = lane.slots.emplace_back(SlotRun{slot, buffers[depth]});
    stack.push({{slot, slot + 1}, run.sums}, run.additions);
  }
  return stack.sums();
}

/// Returns the partial sums that the rank ends with, after `last_additions`.
std::vector<PartialSum> add_lanes(Plan& plan, int64_t slot_count, int streams,
                                  std::vector<Addition>& last_additions) {
  const int64_t lane_count = std::clamp<int64_t>(plan.slots.size(), 1, streams);
  SumStack stack(slot_count, plan.flat.floats());
  for (int64_t i = 0; i < lane_count; ++i) {
    for (const PartialSum& sum : add_lane(plan, share_of(plan.slots, lane_count, i), slot_count)) {
      stack.push(sum, last_additions);
    }
  }
  // Made bucket by bucket, these need not wait for the end of the backward pass.
  if (lane_count == 1 && !plan.slots.empty())
    last_additions.swap(plan.lanes[0].slots.back().additions);
  return stack.sums();
}

/// Returns how many floats of each array of optimizer state this rank holds.
int64_t add_buckets(Plan& plan, const Graph& graph, const DeviceModel& device,
                    const Placement& placement) {
  std::vector<Addition> additions;
  const std::vector<PartialSum> sums = add_lanes(plan, graph.slots, placement.streams, additions);
  ensure(!device.runs_ahead || placement.streams == 1, "a device that runs ahead has one lane");
  const bool overlap = device.runs_ahead && placement.ranks > 1;
  int64_t state_position = 0;
  for (size_t i = 0; i < graph.phases.size(); ++i) {
    PhasePlan& phase = plan.phases[i];
    phase.buckets = cut_buckets(graph.phases[i].program, plan.flat, phase.chunks, overlap);
    for (Bucket& bucket : phase.buckets) {
      bucket.additions = narrowed(additions, bucket.chunks);
      plan_exchange(bucket, sums, graph.slots, placement, plan);
      bucket.state_position = state_position;
      state_position += bucket.own_floats().size();
    }
  }
  return state_position;
}

void add_update_regions(Plan& plan, const Graph& graph, int64_t own_floats) {
  size_t state_count = 0;
  for (const Variable& variable : graph.variables) {
    state_count = std::max(state_count, variable.state_names().size());
  }
  for (size_t i = 0; i < state_count; ++i) {
    plan.state.push_back(plan.add_region("optimizer state", byte_count({own_floats}, DType::f32)));
  }
  const auto add_rows = [&](int64_t rows) {
    return plan.add_region("exchange", byte_count({rows, norm_floats_per_chunk}, DType::f32));
  };
  for (size_t i = 0; i < graph.phases.size(); ++i) {
    PhasePlan& phase = plan.phases[i];
    phase.scalars = plan.add_region("exchange", sizeof(kernels::UpdateScalars));
    phase.norm_sums =
        add_rows(graph.phases[i].max_gradient_norm > 0 ? phase.parameter_chunks.size() + 1 : 0);
    phase.divisor = add_rows(graph.phases[i].divisor != no_variable ? 1 : 0);
  }
}

/// The part that is the same on every rank.
Plan plan_programs(const Graph& graph, const DeviceModel& device) {
  Plan plan;
  plan.flat = lay_out(graph);
  const auto plan_one = [&](const Program& program) {
    ProgramPlan result = plan_program(program, device);
    plan.activation_bytes = std::max(plan.activation_bytes, result.bytes);
    return result;
  };
  for (const Phase& phase : graph.phases) {
    plan.phases.push_back({plan_one(phase.program), chunks_of(phase, graph, plan.flat, false),
                           chunks_of(phase, graph, plan.flat, true)});
  }
  plan.eval = plan_one(graph.eval);
  plan.sample = plan_one(graph.sample);
  plan.variables = plan.add_region("weights", plan.flat.variable_bytes);
  return plan;
}

Plan place_rank(Plan plan, const Graph& graph, const DeviceModel& device,
                const Placement& placement) {
  plan.slots = share_of({0, graph.slots}, placement.ranks, placement.rank);
  add_update_regions(plan, graph, add_buckets(plan, graph, device, placement));
  if (device.runs_ahead) {
    int64_t bytes = 0;
    for (const Program* program : graph.programs()) bytes = std::max(bytes, feed_bytes(*program));
    plan.inbox = plan.add_region("input", bytes);
  }
  if (placement.ranks > 1) plan.link_check_bytes = transport_check_bytes;
  return plan;
}

}  // namespace

int64_t Plan::add_region(const std::string& purpose, int64_t bytes) {
  regions.push_back({purpose, arena_bytes, bytes});
  arena_bytes = checked_add(arena_bytes, round_up(bytes, arena_alignment));
  return regions.back().offset;
}

int64_t feed_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const Value& value : program.values()) {
    if (value.source == Value::Source::feed) bytes += round_up(value.type.bytes(), arena_alignment);
  }
  return bytes;
}

int64_t step_feed_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Phase& phase : graph.phases) bytes = checked_add(bytes, feed_bytes(phase.program));
  return bytes;
}

std::vector<Addition> narrowed(std::vector<Addition> additions, Range chunks) {
  const int64_t skipped = byte_count({chunks.begin, chunk_floats}, DType::f32);
  for (Addition& addition : additions) {
    addition = {addition.into + skipped, addition.from + skipped, chunks.size() * chunk_floats};
  }
  return additions;
}

Plan make_plan(const Graph& graph, const DeviceModel& device, const Placement& placement) {
  Plan plan = place_rank(plan_programs(graph, device), graph, device, placement);
  verify(plan, graph, device);
  return plan;
}

Plan plan_largest_rank(const Graph& graph, const DeviceModel& device, int ranks, int streams) {
  const Plan common = plan_programs(graph, device);
  Plan largest;
  for (int rank = 0; rank < ranks; ++rank) {
    Plan plan = place_rank(common, graph, device, {rank, ranks, streams});
    if (plan.arena_bytes > largest.arena_bytes) largest = std::move(plan);
  }
  return largest;
}

}  // namespace convoy
