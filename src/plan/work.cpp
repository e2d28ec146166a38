#include "convoy/plan/work.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "convoy/base/hash.h"
#include "convoy/base/text.h"
#include "convoy/graph/views.h"

namespace convoy {
namespace {

/// `share` is the part of all steps in which the program runs.
void add_work(const Program& program, double share, ProgramWork& work, Hasher& signature) {
  work.commands += share * static_cast<double>(abridged_commands(program, cpu_model()).count());
  for (const Node& node : program.nodes()) {
    const double flops = share * cost_of(program, node, cpu_model()).flops;
    work.flops += flops;
    if (node.op->traits().is_product && is_half(program.type(node.inputs[0]).dtype)) {
      work.half_flops += flops;
    }
    work.flops_by_layer[node.layer] += flops;
    signature.add(node.op->name());
    if (node.op->traits().is_transfer) {
      work.link_bytes += share * static_cast<double>(program.type(node.outputs[0]).bytes());
      continue;
    }
    (program.runs_on_host(node) ? work.host_bytes : work.bytes) +=
        share * static_cast<double>(operand_bytes(program, node));
    for (const ValueIds* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        const TensorType& type = program.type(value);
        signature.add(format_shape(type.shape));
        if (is_half(type.dtype)) signature.add(name_of(type.dtype));
      }
    }
  }
}

std::set<VariableId> find_rounded_weights(const Graph& graph) {
  std::set<VariableId> ids;
  for (const Program* program : graph.programs()) {
    for (const Value& value : program->values()) {
      if (value.source == Value::Source::variable && is_half(value.type.dtype)) {
        ids.insert(value.index);
      }
    }
  }
  return ids;
}

}  // namespace

int64_t operand_bytes(const Program& program, const Node& node) {
  if (shared_view_offset(program, node)) return 0;
  const bool is_lookup = node.op->traits().is_lookup;
  int64_t bytes = 0;
  for (const ValueId id : node.inputs) {
    const Value& value = program.values()[id];
    if (is_lookup && value.source == Value::Source::variable) continue;
    bytes = checked_add(bytes, value.type.bytes());
  }
  for (const ValueId id : node.outputs) bytes = checked_add(bytes, program.type(id).bytes());
  return bytes;
}

Work work_of(const Graph& graph) {
  Hasher signature;
  Work work{.slots = graph.slots, .micro_batch = graph.micro_batch};
  const std::set<VariableId> rounded = find_rounded_weights(graph);
  for (const Phase& phase : graph.phases) {
    const double share = 1 / static_cast<double>(phase.every);
    add_work(phase.program, share, work.train, signature);
    for (const VariableId id : phase.moved()) {
      const Variable& variable = graph.variables[id];
      const double bytes = share * static_cast<double>(variable.bytes());
      const double state = bytes * static_cast<double>(variable.state_names().size());
      work.variable_bytes += bytes;
      work.update_bytes += 3 * bytes + 2 * state;
      if (rounded.contains(id)) work.rounding_bytes += 1.5 * bytes;
      if (variable.is_on_host()) {
        work.host_variable_bytes += bytes;
        work.host_update_bytes += 3 * bytes + 2 * state;
      } else {
        work.state_bytes += state;
      }
    }
  }
  add_work(graph.eval, 1, work.eval, signature);
  signature.add(fmt::format("{} {}", graph.slots, format_real(work.update_bytes)));
  work.signature = signature.hex();
  return work;
}

int gpu_lanes(const Work& work) {
  // An H100 moves this much in about 10 microseconds, several times the gap between two launches.
  constexpr double filling_bytes = 32 << 20;
  const bool uses_host =
      work.train.link_bytes > 0 || work.streamed_state_bytes > 0 || work.most_sum_buffers > 0;
  if (uses_host || work.train.bytes == 0) return 1;
  const double wanted = std::ceil(filling_bytes * work.train.commands / work.train.bytes);
  // A power of two keeps whole subtrees of the slots in each lane, and so needs the fewest sums.
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::clamp<double>(wanted, 1, most_gpu_lanes))));
}

}  // namespace convoy
