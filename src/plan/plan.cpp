#include "convoy/plan/plan.h"

#include <algorithm>
#include <utility>

#include "convoy/device/transport.h"
#include "steps.h"

namespace convoy {
namespace {

void add_spill_area(Plan& plan, int spilled_sums) {
  if (spilled_sums == 0) return;
  SpillPlan& spills = plan.spills;
  spills.host_bytes = checked_mul(spilled_sums, plan.flat.bytes());
  spills.window_floats = ceil_div(plan.flat.chunks, windows_per_sum) * chunk_floats;
  spills.window = plan.add_region("exchange", byte_count({spills.window_floats}, DType::f32));
  plan.marks += spilled_sums;
}

/// Adds a lane that works through `slots`, and returns the partial sums that it ends with.
std::vector<PartialSum> add_lane(Plan& plan, Range slots, int64_t slot_count, int most_buffers) {
  Lane& lane = plan.lanes.emplace_back();
  lane.activations = plan.add_region("activations", plan.activation_bytes);
  const auto new_buffer = [&] { return plan.add_region("gradients", plan.flat.bytes()); };
  Accumulation accumulation =
      accumulate(slots, slot_count, {plan.flat.floats(), most_buffers, plan.marks}, new_buffer);
  lane.slots = std::move(accumulation.slots);
  lane.first_sums = slots.empty() ? new_buffer() : lane.slots[0].sums;
  add_spill_area(plan, accumulation.spilled_sums);
  return accumulation.sums;
}

/// The end of a rank's own sum. Done bucket by bucket, it need not wait for the end of the backward
/// pass.
struct RankSum {
  std::vector<Addition> additions;
  std::vector<SumMove> moves;
  std::vector<PartialSum> sums;  ///< What the rank holds after those.
};

RankSum add_lanes(Plan& plan, int64_t slot_count, const Placement& placement, bool overlap) {
  const int64_t lane_count = std::clamp<int64_t>(plan.slots.size(), 1, placement.streams);
  RankSum last;
  SumStack stack(slot_count, plan.flat.floats());
  for (int64_t i = 0; i < lane_count; ++i) {
    last.sums =
        add_lane(plan, share_of(plan.slots, lane_count, i), slot_count, placement.most_sum_buffers);
    if ((overlap || lane_count == 1) && !plan.slots.empty()) {
      SlotRun& run = plan.lanes.back().slots.back();
      append(last.additions, std::exchange(run.additions, {}));
      append(last.moves, std::exchange(run.moves, {}));
    }
    for (const PartialSum& sum : last.sums) stack.push(sum, last.additions);
  }
  last.sums = stack.sums();
  return last;
}

/// Returns how many floats of each array of optimizer state this rank holds.
int64_t add_buckets(Plan& plan, const Graph& graph, const DeviceModel& device,
                    const Placement& placement) {
  // Buckets also let a single rank add its spilled sums beside the last backward pass.
  const bool overlap = device.runs_ahead && (placement.ranks > 1 || placement.most_sum_buffers > 0);
  const auto [additions, moves, sums] = add_lanes(plan, graph.slots, placement, overlap);
  if (placement.most_sum_buffers > 0) add_staging(sums, graph.slots, placement, plan);
  int64_t state_position = 0;
  for (size_t i = 0; i < graph.phases.size(); ++i) {
    PhasePlan& phase = plan.phases[i];
    phase.buckets = cut_buckets(graph.phases[i].program, plan.flat, phase.chunks, overlap);
    for (Bucket& bucket : phase.buckets) {
      bucket.additions = narrowed(additions, bucket.chunks);
      bucket.moves = narrowed(moves, bucket.chunks);
      plan_exchange(bucket, sums, graph.slots, placement, plan);
      bucket.mark = plan.marks++;
      bucket.state_position = state_position;
      state_position += bucket.own_floats().size();
    }
  }
  for (size_t i = 0; i < graph.phases.size(); ++i) {
    plan.phases[i].segments = cut_segments(graph.phases[i].program, plan.phases[i], plan);
  }
  return state_position;
}

void add_state(Plan& plan, const Graph& graph, int64_t own_floats, int64_t streamed_bytes) {
  // Large enough to hide the cost of starting a copy.
  constexpr int64_t most_window_floats = 256 * chunk_floats;
  int64_t arrays = 0;
  for (const Variable& variable : graph.variables) {
    arrays = std::max(arrays, std::ssize(variable.state_names()));
  }
  if (arrays == 0) streamed_bytes = 0;
  const int64_t bytes_each = byte_count({std::max<int64_t>(arrays, 1), chunk_floats}, DType::f32);
  StatePlan& state = plan.state;
  state.streamed_floats = std::min(ceil_div(streamed_bytes, bytes_each) * chunk_floats, own_floats);
  state.resident_floats = own_floats - state.streamed_floats;
  // A sixteenth at most, so that the windows do not take what the streaming saves.
  state.window_floats =
      std::min(round_up(state.streamed_floats / 16, chunk_floats), most_window_floats);
  const auto add_array = [](Plan& home, int64_t floats) {
    return home.add_region("optimizer state", byte_count({floats}, DType::f32));
  };
  for (int64_t i = 0; i < arrays; ++i) {
    state.resident.push_back(add_array(plan, state.resident_floats));
    if (state.streamed_floats == 0) continue;
    state.streamed.push_back(add_array(*plan.host, state.streamed_floats));
    state.windows.push_back(add_array(plan, state.window_floats));
  }
}

void add_update_regions(Plan& plan, const Graph& graph) {
  const auto add_rows = [&](int64_t rows) {
    return plan.add_region("exchange", byte_count({rows, norm_floats_per_chunk}, DType::f32));
  };
  for (size_t i = 0; i < graph.phases.size(); ++i) {
    PhasePlan& phase = plan.phases[i];
    const bool needs_norm = graph.phases[i].needs_norm();
    phase.scalars = plan.add_region("exchange", sizeof(kernels::UpdateScalars));
    phase.chunk_squares = add_rows(needs_norm ? phase.parameter_chunks.size() : 0);
    phase.part_squares = add_rows(needs_norm ? phase.norm_rows + 1 : 0);
    phase.divisor = add_rows(graph.phases[i].divisor != no_variable ? 1 : 0);
    phase.part_table =
        plan.add_region("exchange", checked_mul(std::ssize(phase.norm_parts), 3 * sizeof(int64_t)));
  }
}

/// A lane records a phase's program once for each of its buffers of sums. The engine goes on
/// without recording where this falls short, as it may for an update with many rules.
int64_t count_recorded_launches(const Plan& plan) {
  constexpr int64_t launches_for_update = 32;
  const int64_t copies = std::ranges::count(plan.regions, "gradients", &Region::purpose);
  int64_t launches =
      std::ssize(plan.lanes) * plan.eval.launches + plan.sample.launches + plan.prefill.launches;
  for (const ProgramPlan& end : plan.eval_ends) launches += end.launches;
  for (const PhasePlan& phase : plan.phases) {
    const int64_t additions = std::ssize(phase.buckets) * copies + plan.slots.size();
    launches += copies * phase.program.launches + additions + launches_for_update;
  }
  return launches;
}

Plan plan_variables(const Graph& graph, bool on_host) {
  Plan plan;
  plan.flat = lay_out(graph, on_host);
  for (const Phase& phase : graph.phases) {
    plan.phases.push_back({.chunks = chunks_of(phase, graph, plan.flat, false),
                           .parameter_chunks = chunks_of(phase, graph, plan.flat, true)});
    cut_norm(phase, graph, plan.flat, plan.phases.back());
  }
  plan.variables = plan.add_region("weights", plan.flat.variable_bytes);
  add_rounded_weights(plan, graph);
  return plan;
}

void place_memory(Plan& plan, const Graph& graph, const DeviceModel& device,
                  const Placement& placement) {
  plan.slots = share_of({0, graph.slots}, placement.ranks, placement.rank);
  add_state(plan, graph, add_buckets(plan, graph, device, placement),
            placement.streamed_state_bytes);
  add_update_regions(plan, graph);
}

}  // namespace

std::vector<StateRun> StatePlan::runs_of(const Bucket& bucket) const {
  const Range own = bucket.own_floats();
  std::vector<StateRun> runs;
  for (int64_t first = own.begin; first < own.end; first = runs.back().floats.end) {
    const int64_t position = bucket.state_position + first - own.begin;
    const bool is_streamed = position >= resident_floats;
    const int64_t most = is_streamed ? window_floats : resident_floats - position;
    runs.push_back({{first, std::min(first + most, own.end)},
                    position - (is_streamed ? resident_floats : 0),
                    is_streamed});
  }
  return runs;
}

int64_t StatePlan::offset_of(const StateRun& run, size_t array) const {
  return (run.is_streamed ? streamed : resident).at(array) + byte_count({run.position}, DType::f32);
}

int64_t Plan::add_region(const std::string& purpose, int64_t bytes) {
  regions.push_back({purpose, arena_bytes, bytes});
  arena_bytes = checked_add(arena_bytes, round_up(bytes, arena_alignment));
  return regions.back().offset;
}

int64_t feed_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const Feed& feed : program.feeds()) {
    bytes += round_up(program.type(feed.value).bytes(), arena_alignment);
  }
  return bytes;
}

std::vector<Addition> narrowed(std::vector<Addition> additions, Range chunks) {
  const int64_t skipped = byte_count({chunks.begin, chunk_floats}, DType::f32);
  for (Addition& addition : additions) {
    addition = {addition.into + skipped, addition.from + skipped, chunks.size() * chunk_floats};
  }
  return additions;
}

std::vector<SumMove> narrowed(std::vector<SumMove> moves, Range chunks) {
  const int64_t skipped = byte_count({chunks.begin, chunk_floats}, DType::f32);
  for (SumMove& move : moves) {
    move = {move.kind, move.device + skipped, move.host + skipped, chunks.size() * chunk_floats};
  }
  return moves;
}

Plan plan_programs(const Graph& graph, const DeviceModel& device) {
  Plan plan = plan_variables(graph, false);
  plan.host = std::make_shared<Plan>(plan_variables(graph, true));
  const auto plan_one = [&](const Program& program) {
    ProgramPlan result = plan_program(program, device);
    if (device.runs_ahead) result.launches = abridged_commands(program, device).launches;
    plan.activation_bytes = std::max(plan.activation_bytes, result.bytes);
    plan.host->activation_bytes = std::max(plan.host->activation_bytes, result.host_bytes);
    return result;
  };
  for (size_t i = 0; i < graph.phases.size(); ++i) {
    plan.phases[i].program = plan_one(graph.phases[i].program);
  }
  plan.eval = plan_one(graph.eval);
  for (const EvalEnd& end : graph.eval_ends) plan.eval_ends.push_back(plan_one(end.program));
  plan.sample = plan_one(graph.sample);
  plan.prefill = plan_one(graph.prefill);
  return plan;
}

Plan place_rank(Plan plan, const Graph& graph, const DeviceModel& device, Placement placement) {
  const bool has_host_variables = plan.host->flat.variable_bytes > 0;
  const bool uses_host = placement.streamed_state_bytes > 0 || has_host_variables;
  plan.host = uses_host ? std::make_shared<Plan>(*plan.host) : nullptr;
  // With one slot at most, no rank has anything to spill.
  if (graph.slots <= placement.ranks) placement.most_sum_buffers = 0;
  if (uses_host || placement.most_sum_buffers > 0) placement.streams = 1;
  if (uses_host) place_memory(*plan.host, graph, cpu_model(), {placement.rank, placement.ranks});
  place_memory(plan, graph, device, placement);
  // Variables on the host cut programs into short pieces, between which the host waits anyway.
  if (device.runs_ahead && placement.uses_graphs && !has_host_variables) {
    plan.recorded_launches = count_recorded_launches(plan);
  }
  // Where there are several lanes, the others work while one waits for its feeds.
  if (device.runs_ahead && plan.lanes.size() == 1) {
    int64_t bytes = 0;
    for (const Program* program : graph.programs()) bytes = std::max(bytes, feed_bytes(*program));
    plan.inbox = plan.add_region("input", bytes);
  }
  if (placement.ranks > 1) plan.link_check_bytes = transport_check_bytes;
  return plan;
}

Plan make_plan(const Graph& graph, const DeviceModel& device, const Placement& placement) {
  Plan plan = place_rank(plan_programs(graph, device), graph, device, placement);
  verify(plan, graph, device);
  return plan;
}

Plan place_largest_rank(const Plan& common, const Graph& graph, const DeviceModel& device,
                        Placement placement) {
  Plan largest;
  std::shared_ptr<Plan> largest_host;
  int64_t most_launches = 0;
  int64_t most_spilled_bytes = 0;
  for (placement.rank = 0; placement.rank < placement.ranks; ++placement.rank) {
    Plan plan = place_rank(common, graph, device, placement);
    if (!largest_host || plan.host->arena_bytes > largest_host->arena_bytes)
      largest_host = plan.host;
    most_launches = std::max(most_launches, plan.recorded_launches);
    most_spilled_bytes = std::max(most_spilled_bytes, plan.spills.host_bytes);
    if (plan.arena_bytes > largest.arena_bytes) largest = std::move(plan);
  }
  largest.recorded_launches = most_launches;
  largest.spills.host_bytes = most_spilled_bytes;
  largest.host = largest_host;
  return largest;
}

}  // namespace convoy
