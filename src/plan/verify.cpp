// Checks plans by playing them through. It runs at every start, in release builds too.
#include <algorithm>
#include <map>

#include "convoy/base/error.h"
#include "convoy/plan/plan.h"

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

std::vector<bool> find_values_in_area(const Program& program) {
  std::vector<bool> in_area;
  for (const Value& value : program.values()) {
    in_area.push_back(value.source != Value::Source::variable);
  }
  for (const Contribution& contribution : program.contributions()) {
    in_area[contribution.value] = false;
  }
  return in_area;
}

void verify_contributions(const Program& program, const Graph& graph) {
  for (const Contribution& contribution : program.contributions()) {
    ensure(
        program.type(contribution.value).shape == graph.variables.at(contribution.variable).shape,
        "a contribution has its variable's shape");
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
    for (const Transfer& send : round.sends) verify_inside_region(plan, send.offset, send.bytes);
    for (const Transfer& receive : round.receives) {
      verify_inside_region(plan, receive.offset, receive.bytes);
    }
    verify_additions(plan, round.additions);
  }
  const int64_t share_bytes = byte_count({bucket.own_floats().size()}, DType::f32);
  verify_inside_region(plan, bucket.totals, share_bytes);
  for (const int64_t state : plan.state) {
    verify_inside_region(plan, state + byte_count({bucket.state_position}, DType::f32),
                         share_bytes);
  }
}

/// The exchange runs beside the nodes from `ready_after` on.
void verify_left_alone(const Plan& plan, const Bucket& bucket, const Program& program) {
  const Range floats{bucket.chunks.begin * chunk_floats, bucket.chunks.end * chunk_floats};
  std::vector<bool> in_bucket(program.values().size());
  for (const Contribution& contribution : program.contributions()) {
    in_bucket[contribution.value] =
        !intersect(plan.flat.variables[contribution.variable], floats).empty();
  }
  const auto is_in_bucket = [&](ValueId id) -> bool { return in_bucket[id]; };
  for (size_t index = bucket.ready_after; index < program.nodes().size(); ++index) {
    const Node& node = program.nodes()[index];
    ensure(std::ranges::none_of(node.inputs, is_in_bucket) &&
               std::ranges::none_of(node.outputs, is_in_bucket),
           "no node uses a bucket that is being exchanged");
  }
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

void verify_phase(const Plan& plan, const Graph& graph, size_t index, const DeviceModel& device) {
  const PhasePlan& phase = plan.phases.at(index);
  const Program& program = graph.phases[index].program;
  verify(phase.program, program, device);
  ensure(phase.program.bytes <= plan.activation_bytes, "a lane holds its programs");
  verify_contributions(program, graph);
  for (const Bucket& bucket : phase.buckets) {
    verify_exchange(plan, bucket);
    verify_left_alone(plan, bucket, program);
  }
  for (const PhasePlan& other : plan.phases) {
    ensure(&other == &phase || intersect(other.chunks, phase.parameter_chunks).empty(),
           "one phase owns a parameter and its optimizer state");
  }
}

}  // namespace

void verify(const ProgramPlan& plan, const Program& program, const DeviceModel& device) {
  const std::vector<bool> in_area = find_values_in_area(program);
  Memory memory(plan.bytes);
  const auto write = [&](ValueId id) {
    if (in_area[id]) memory.write(plan.value_offsets.at(id), program.type(id).bytes(), id);
  };
  const auto check = [&](ValueId id) {
    ensure(!in_area[id] || memory.holds(plan.value_offsets.at(id), id),
           "no value is overwritten before its last use");
  };

  for (size_t id = 0; id < in_area.size(); ++id) {
    if (program.values()[id].source == Value::Source::feed) write(static_cast<ValueId>(id));
  }
  for (size_t index = 0; index < program.nodes().size(); ++index) {
    // A node writes while it reads, so check after all of its writes.
    const Node& node = program.nodes()[index];
    std::ranges::for_each(node.outputs, write);
    const int64_t workspace = cost_of(program, node, device).workspace_bytes;
    if (workspace > 0) memory.write(plan.workspace_offsets.at(index), workspace, no_value);
    std::ranges::for_each(node.inputs, check);
    std::ranges::for_each(node.outputs, check);
  }
  std::ranges::for_each(program.results(), check);
}

void verify(const Plan& plan, const Graph& graph, const DeviceModel& device) {
  verify(plan.eval, graph.eval, device);
  verify(plan.sample, graph.sample, device);
  verify_every_variable_moves(graph);

  int64_t end = 0;
  for (const Region& region : plan.regions) {
    ensure(region.offset >= end && region.offset % arena_alignment == 0, "regions are apart");
    end = region.offset + region.bytes;
  }
  ensure(end <= plan.arena_bytes, "regions lie inside the arena");

  verify_inside_region(plan, plan.variables, plan.flat.variable_bytes);
  for (const Lane& lane : plan.lanes) {
    verify_inside_region(plan, lane.activations, plan.activation_bytes);
    for (const SlotRun& run : lane.slots) {
      verify_inside_region(plan, run.sums, plan.flat.bytes());
      verify_additions(plan, run.additions);
    }
  }
  ensure(std::max(plan.eval.bytes, plan.sample.bytes) <= plan.activation_bytes,
         "a lane holds its programs");
  for (size_t i = 0; i < graph.phases.size(); ++i) verify_phase(plan, graph, i, device);
}

}  // namespace convoy
