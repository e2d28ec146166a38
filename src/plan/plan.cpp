#include "convoy/plan/plan.h"

#include <algorithm>

#include "buckets.h"
#include "convoy/base/error.h"
#include "convoy/device/transport.h"
#include "exchange.h"

namespace convoy {
namespace {

FlatLayout lay_out(const std::vector<Variable>& variables) {
  FlatLayout flat;
  flat.variables.resize(variables.size());
  int64_t end = 0;
  const auto append = [&](Variable::Role role) {
    for (size_t id = 0; id < variables.size(); ++id) {
      if (variables[id].role != role) continue;
      flat.variables[id] = {end, checked_add(end, element_count(variables[id].shape))};
      end = round_up(flat.variables[id].end, arena_alignment / sizeof(float));
    }
  };
  // Statistics come first, beside the first layers: the backward pass is done with both last.
  append(Variable::Role::metric);
  flat.metrics = {0, end};
  append(Variable::Role::statistic);
  end = round_up(end, chunk_floats);
  const int64_t first_parameter_chunk = end / chunk_floats;
  append(Variable::Role::parameter);
  flat.chunks = round_up(end, chunk_floats) / chunk_floats;
  flat.parameter_chunks = {first_parameter_chunk, flat.chunks};
  return flat;
}

/// Adds a lane that works through `slots`, and returns the partial sums that it ends with.
std::vector<PartialSum> add_lane(Plan& plan, Range slots, int64_t slot_count) {
  Lane& lane = plan.lanes.emplace_back();
  lane.activations = plan.add_region("activations", std::max(plan.train.bytes, plan.eval.bytes));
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

void add_buckets(Plan& plan, const Graph& graph, const DeviceModel& device,
                 const Placement& placement) {
  std::vector<Addition> additions;
  const std::vector<PartialSum> sums = add_lanes(plan, graph.slots, placement.streams, additions);
  ensure(!device.runs_ahead || placement.streams == 1, "a device that runs ahead has one lane");
  plan.buckets = cut_buckets(graph.train, plan.flat, device.runs_ahead && placement.ranks > 1);
  int64_t state_position = 0;
  for (Bucket& bucket : plan.buckets) {
    const int64_t skipped = byte_count({bucket.chunks.begin, chunk_floats}, DType::f32);
    for (const Addition& whole : additions) {
      bucket.additions.push_back(
          {whole.into + skipped, whole.from + skipped, bucket.chunks.size() * chunk_floats});
    }
    plan_exchange(bucket, sums, graph.slots, placement, plan);
    bucket.state_position = state_position;
    state_position += bucket.own_floats().size();
  }
}

void add_update_regions(Plan& plan, const Graph& graph) {
  size_t state_count = 0;
  for (const Variable& variable : graph.variables) {
    state_count = std::max(state_count, variable.rule->state_names().size());
  }
  const int64_t own_floats =
      plan.buckets.back().state_position + plan.buckets.back().own_floats().size();
  for (size_t i = 0; i < state_count; ++i) {
    plan.state.push_back(plan.add_region("optimizer state", byte_count({own_floats}, DType::f32)));
  }
  plan.scalars = plan.add_region("exchange", sizeof(kernels::UpdateScalars));
  const int64_t norm_rows = graph.max_gradient_norm > 0 ? plan.flat.parameter_chunks.size() + 1 : 0;
  plan.norm_sums =
      plan.add_region("exchange", byte_count({norm_rows, norm_floats_per_chunk}, DType::f32));
}

/// The part that is the same on every rank.
Plan plan_programs(const Graph& graph, const DeviceModel& device) {
  Plan plan;
  plan.flat = lay_out(graph.variables);
  plan.train = plan_program(graph.train, device);
  plan.eval = plan_program(graph.eval, device);
  plan.variables = plan.add_region("weights", plan.flat.bytes());
  return plan;
}

Plan place_rank(Plan plan, const Graph& graph, const DeviceModel& device,
                const Placement& placement) {
  plan.slots = share_of({0, graph.slots}, placement.ranks, placement.rank);
  add_buckets(plan, graph, device, placement);
  add_update_regions(plan, graph);
  if (device.runs_ahead) {
    plan.inbox =
        plan.add_region("input", std::max(feed_bytes(graph.train), feed_bytes(graph.eval)));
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
