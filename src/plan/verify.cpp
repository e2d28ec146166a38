// Checks plans by playing them through. It runs at every start, in release builds too.
#include <algorithm>
#include <map>
#include <numeric>

#include "convoy/base/error.h"
#include "convoy/graph/views.h"
#include "steps.h"

namespace convoy {
namespace {

/// Which value's bytes are intact where.
class Memory {
 public:
  explicit Memory(int64_t size) : size_(size) {}

  /// Spoils whatever it overlaps. `owner` is a value, or no_value for a workspace.
  void write(int64_t offset, int64_t bytes, ValueId owner) {
    ensure(offset >= 0 && offset + bytes <= size_, "a buffer lies inside its area");
    ensure(offset % arena_alignment == 0, "a buffer is aligned");
    auto next = intact_.lower_bound(offset);
    if (next != intact_.begin() && std::prev(next)->second.end > offset) --next;
    while (next != intact_.end() && next->first < offset + bytes) next = intact_.erase(next);
    intact_[offset] = {offset + bytes, owner};
  }

  bool holds(int64_t offset, ValueId owner) const {
    const auto found = intact_.find(offset);
    return found != intact_.end() && found->second.owner == owner;
  }

 private:
  struct Content {
    int64_t end;
    ValueId owner;
  };

  int64_t size_;
  std::map<int64_t, Content> intact_;
};

std::vector<bool> find_values_in_area(const Program& program, bool on_host) {
  std::vector<bool> in_area = transformed(program.values(), [&](const Value& value) {
    return value.source != Value::Source::variable && value.on_host == on_host;
  });
  for (const Contribution& contribution : program.written_to_sums()) {
    in_area[contribution.value] = false;
  }
  for (const Node& node : program.nodes()) {
    if (updates_variable(program, node)) in_area[node.outputs[0]] = false;
  }
  return in_area;
}

/// Whether the node may write its first output where `input` lies, and does so exactly.
bool is_written_in_place(const ProgramPlan& plan, const Program& program, const Node& node,
                         size_t input) {
  const ValueId from = node.inputs[input];
  const ValueId to = node.outputs[0];
  return plan.value_offsets.at(from) == plan.value_offsets.at(to) &&
         program.type(from).bytes() == program.type(to).bytes() &&
         is_among(input, node.op->traits().overwrites);
}

/// A node that runs no command must find its result where its input already has those elements.
void verify_view(const ProgramPlan& plan, const Program& program, const Node& node) {
  const TensorType& view = program.type(node.outputs[0]);
  const TensorType& whole = program.type(node.inputs[0]);
  const int64_t start = node.op->traits().view_start.value();
  const int64_t origin = plan.value_offsets.at(node.inputs[0]);
  const int64_t offset = plan.value_offsets.at(node.outputs[0]);
  ensure(view.dtype == whole.dtype && start >= 0 && start + view.elements() <= whole.elements() &&
             offset == (origin == not_placed ? not_placed : origin + start * size_of(view.dtype)),
         "a view lies at its place in its input");
}

void verify_area(const ProgramPlan& plan, const Program& program, const DeviceModel& device,
                 bool on_host) {
  const std::vector<bool> in_area = find_values_in_area(program, on_host);
  Memory memory(on_host ? plan.host_bytes : plan.bytes);
  const auto write = [&](ValueId id) {
    if (in_area[id]) memory.write(plan.value_offsets.at(id), program.type(id).bytes(), id);
  };
  ValueIds wholes(in_area.size());  // A view is intact as long as all that it is a part of.
  std::iota(wholes.begin(), wholes.end(), 0);
  const auto check = [&](ValueId part) {
    const ValueId id = wholes[part];
    ensure(!in_area[id] || memory.holds(plan.value_offsets.at(id), id),
           "no value is overwritten before its last use");
  };

  for (const Feed& feed : program.feeds()) write(feed.value);
  for (size_t index = 0; index < program.nodes().size(); ++index) {
    // A node writes while it reads, so check again after all of its writes.
    const Node& node = program.nodes()[index];
    std::ranges::for_each(node.inputs, check);
    if (shared_view_offset(program, node)) {
      verify_view(plan, program, node);
      wholes[node.outputs[0]] = wholes[node.inputs[0]];
      continue;
    }
    std::ranges::for_each(node.outputs, write);
    const int64_t workspace =
        program.runs_on_host(node) == on_host ? cost_of(program, node, device).workspace_bytes : 0;
    if (workspace > 0) memory.write(plan.workspace_offsets.at(index), workspace, no_value);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!is_written_in_place(plan, program, node, i)) check(node.inputs[i]);
    }
    std::ranges::for_each(node.outputs, check);
  }
  std::ranges::for_each(program.results(), check);
}

void verify_memories(const Program& program) {
  for (const Node& node : program.nodes()) {
    const bool on_host = program.values()[node.outputs[0]].on_host;
    const bool reads_host = on_host != node.op->traits().is_transfer;
    for (const ValueId id : node.inputs) {
      ensure(program.values()[id].on_host == reads_host, "only a transfer reads another memory");
    }
  }
}

/// A contribution's start is lost once the contribution has been written over it.
void verify_start(const Program& program, const Contribution& contribution) {
  if (contribution.start == no_value) return;
  const Node* writer = program.producer(contribution.value);
  for (const Node& node : program.nodes()) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != contribution.start) continue;
      ensure(&node == writer && is_among(i, node.op->traits().overwrites),
             "a contribution's start is read only by the node that completes it");
    }
  }
}

void verify_contributions(const Program& program, const Graph& graph) {
  std::map<VariableId, std::map<int64_t, int64_t>> parts;
  for (const Contribution& contribution : program.contributions()) {
    const Value& value = program.values()[contribution.value];
    parts[contribution.variable][contribution.first] = value.type.elements();
    ensure(value.type.dtype == DType::f32 &&
               value.on_host == graph.variables.at(contribution.variable).is_on_host(),
           "a contribution is fp32, and lies with its variable");
    verify_start(program, contribution);
  }
  for (const auto& [id, sizes] : parts) {
    int64_t end = 0;
    for (const auto& [first, size] : sizes) end = first == end ? end + size : -1;
    ensure(end == element_count(graph.variables[id].shape), "contributions fill their variable");
  }
}

/// Another reader of the variable would see its old or its new values, by the order of the nodes.
void verify_updates_in_place(const Program& program, const Graph& graph) {
  std::vector<int> readers(graph.variables.size());
  for (const Node& node : program.nodes()) {
    for (const ValueId id : node.inputs) {
      const Value& value = program.values()[id];
      if (value.source == Value::Source::variable) ++readers.at(value.index);
    }
  }
  for (const Node& node : program.nodes()) {
    if (!node.op->traits().updates_variable) continue;
    ensure(updates_variable(program, node), "an update reaches its variable, and no copy of it");
    const VariableId id = program.values()[node.inputs[0]].index;
    const Variable& variable = graph.variables[id];
    ensure(variable.role == Variable::Role::state && !variable.rule && !variable.is_mapped() &&
               readers[id] == 1 && program.type(node.outputs[0]) == program.type(node.inputs[0]),
           "a variable that is updated in place is state that one node reads");
  }
}

void verify_inside_region(const Plan& plan, int64_t offset, int64_t bytes) {
  // Regions are in order, so only the last that starts by `offset` can hold it.
  const auto after = std::ranges::upper_bound(plan.regions, offset, {}, &Region::offset);
  const bool inside = after != plan.regions.begin() &&
                      offset + bytes <= std::prev(after)->offset + std::prev(after)->bytes;
  ensure(bytes == 0 || inside, "a buffer lies inside one region");
}

void verify_additions(const Plan& plan, const std::vector<Addition>& additions) {
  for (const Addition& addition : additions) {
    const int64_t bytes = byte_count({addition.count}, DType::f32);
    verify_inside_region(plan, addition.into, bytes);
    verify_inside_region(plan, addition.from, bytes);
    ensure(std::abs(addition.into - addition.from) >= bytes, "an addition's operands are apart");
  }
}

void verify_exchange(const Plan& plan, const Bucket& bucket) {
  verify_additions(plan, bucket.additions);
  for (const ReduceRound& round : bucket.reduce) {
    for (const SumMove& fetch : round.fetches) {
      verify_inside_region(plan, fetch.device, byte_count({fetch.count}, DType::f32));
    }
    for (const Transfer& send : round.sends) verify_inside_region(plan, send.offset, send.bytes);
    for (const Transfer& receive : round.receives) {
      verify_inside_region(plan, receive.offset, receive.bytes);
    }
    verify_additions(plan, round.additions);
  }
  const int64_t share_bytes = byte_count({bucket.own_floats().size()}, DType::f32);
  verify_inside_region(plan, bucket.totals, share_bytes);
  for (const StateRun& run : plan.state.runs_of(bucket)) {
    const int64_t bytes = byte_count({run.floats.size()}, DType::f32);
    for (size_t i = 0; i < plan.state.resident.size(); ++i) {
      verify_inside_region(run.is_streamed ? *plan.host : plan, plan.state.offset_of(run, i),
                           bytes);
      if (run.is_streamed) verify_inside_region(plan, plan.state.windows.at(i), bytes);
    }
  }
}

/// The exchange runs beside the nodes from `ready_after` on.
void verify_left_alone(const Plan& plan, const Bucket& bucket, const Program& program) {
  std::vector<bool> in_bucket(program.values().size());
  for (const Contribution& contribution : program.contributions()) {
    in_bucket[contribution.value] =
        !intersect(plan.flat.floats_of(contribution, program), bucket.floats()).empty();
  }
  const auto is_in_bucket = [&](ValueId id) -> bool { return in_bucket[id]; };
  for (size_t index = bucket.ready_after; index < program.nodes().size(); ++index) {
    const Node& node = program.nodes()[index];
    ensure(std::ranges::none_of(node.inputs, is_in_bucket) &&
               std::ranges::none_of(node.outputs, is_in_bucket),
           "no node uses a bucket that is being exchanged");
  }
}

/// The last step's gather runs beside the nodes, up to each bucket's mark.
void verify_weights_arrive(const Plan& plan, const PhasePlan& phase, const Program& program) {
  std::map<int, Range> on_the_way;
  for (const PhasePlan& other : plan.phases) {
    for (const Bucket& bucket : other.buckets) on_the_way[bucket.mark] = bucket.floats();
  }
  const auto has_arrived = [&](ValueId id) {
    const Value& value = program.values()[id];
    if (value.source != Value::Source::variable) return true;
    const Range whole = plan.flat.variables[value.index];
    const int64_t first = whole.begin + value.first;
    const Range read = intersect(whole, {first, first + value.type.elements()});
    return std::ranges::all_of(
        on_the_way, [&](const auto& bucket) { return intersect(bucket.second, read).empty(); });
  };
  int64_t next = 0;
  for (const Segment& segment : phase.segments) {
    for (const int mark : segment.marks) on_the_way.erase(mark);
    for (; next < segment.nodes.end; ++next) {
      ensure(std::ranges::all_of(program.nodes()[next].inputs, has_arrived),
             "no node reads a variable that is being gathered");
    }
  }
  ensure(next == std::ssize(program.nodes()), "segments cover their program");
}

void verify_every_variable_moves(const Graph& graph) {
  std::vector<bool> moves(graph.variables.size(), graph.phases.empty());
  for (const Phase& phase : graph.phases) {
    for (const Contribution& contribution : phase.program.contributions()) {
      moves.at(contribution.variable) = true;
    }
    for (const VariableId average : phase.averages) moves.at(average) = true;
  }
  for (size_t id = 0; id < moves.size(); ++id) {
    ensure(moves[id] || !graph.variables[id].rule, "training moves every variable that has a rule");
  }
}

void verify_phase(const Plan& plan, const PhasePlan& phase, const Program& program) {
  for (const Bucket& bucket : phase.buckets) {
    verify_exchange(plan, bucket);
    verify_left_alone(plan, bucket, program);
  }
  verify_weights_arrive(plan, phase, program);
  for (const PhasePlan& other : plan.phases) {
    ensure(&other == &phase || intersect(other.chunks, phase.parameter_chunks).empty(),
           "one phase owns a parameter and its optimizer state");
  }
}

/// The device's, or the host's.
void verify_arena(const Plan& plan, const Graph& graph) {
  int64_t end = 0;
  for (const Region& region : plan.regions) {
    ensure(region.offset >= end && region.offset % arena_alignment == 0, "regions are apart");
    end = region.offset + region.bytes;
  }
  ensure(end <= plan.arena_bytes, "regions lie inside the arena");

  verify_inside_region(plan, plan.variables, plan.flat.variable_bytes);
  for (const RoundedRun& run : plan.rounded) {
    verify_inside_region(plan, run.offset, byte_count({run.floats.size()}, run.type));
  }
  verify_inside_region(plan, plan.spills.window,
                       byte_count({plan.spills.window_floats}, DType::f32));
  for (const Lane& lane : plan.lanes) {
    verify_inside_region(plan, lane.activations, plan.activation_bytes);
    for (const SlotRun& run : lane.slots) {
      verify_inside_region(plan, run.sums, plan.flat.bytes());
      verify_additions(plan, run.additions);
    }
  }
  for (size_t i = 0; i < graph.phases.size(); ++i) {
    verify_phase(plan, plan.phases.at(i), graph.phases[i].program);
    verify_sums(plan, plan.phases[i], graph.slots);
  }
}

}  // namespace

void verify(const ProgramPlan& plan, const Program& program, const DeviceModel& device) {
  verify_memories(program);
  for (const bool on_host : {false, true}) verify_area(plan, program, device, on_host);
}

void verify(const Plan& plan, const Graph& graph, const DeviceModel& device) {
  const auto verify_program = [&](const ProgramPlan& own, const Program& program) {
    verify(own, program, device);
    verify_contributions(program, graph);
    verify_updates_in_place(program, graph);
    ensure(own.bytes <= plan.activation_bytes &&
               own.host_bytes <= (plan.host ? plan.host->activation_bytes : 0),
           "a lane holds its programs");
  };
  for (size_t i = 0; i < graph.phases.size(); ++i) {
    verify_program(plan.phases.at(i).program, graph.phases[i].program);
  }
  verify_program(plan.eval, graph.eval);
  for (size_t i = 0; i < graph.eval_ends.size(); ++i) {
    verify_program(plan.eval_ends.at(i), graph.eval_ends[i].program);
  }
  verify_program(plan.sample, graph.sample);
  verify_program(plan.prefill, graph.prefill);
  verify_every_variable_moves(graph);
  verify_arena(plan, graph);
  if (plan.host) verify_arena(*plan.host, graph);
}

}  // namespace convoy
