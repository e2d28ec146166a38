#include "convoy/plan/work.h"

#include "convoy/base/hash.h"
#include "convoy/base/text.h"

namespace convoy {
namespace {

/// `share` is the part of all steps in which the program runs.
void add_work(const Program& program, double share, ProgramWork& work, Hasher& signature) {
  work.commands += share * static_cast<double>(measure_commands(program, cpu_model()).size());
  for (const Node& node : program.nodes()) {
    const double flops = share * cost_of(program, node, cpu_model()).flops;
    work.flops += flops;
    work.flops_by_layer[node.layer] += flops;
    signature.add(node.op->name());
    for (const ValueIds* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        work.bytes += share * static_cast<double>(program.type(value).bytes());
        signature.add(format_shape(program.type(value).shape));
      }
    }
  }
}

}  // namespace

Work work_of(const Graph& graph) {
  Hasher signature;
  Work work{.slots = graph.slots, .micro_batch = graph.micro_batch};
  for (const Phase& phase : graph.phases) {
    const double share = 1 / static_cast<double>(phase.every);
    add_work(phase.program, share, work.train, signature);
    for (const Contribution& contribution : phase.program.contributions()) {
      const Variable& variable = graph.variables[contribution.variable];
      const double bytes = share * static_cast<double>(byte_count(variable.shape, DType::f32));
      work.variable_bytes += bytes;
      work.update_bytes += bytes * static_cast<double>(3 + 2 * variable.state_names().size());
    }
  }
  add_work(graph.eval, 1, work.eval, signature);
  signature.add(cat(graph.slots, ' ', work.update_bytes));
  work.signature = signature.hex();
  return work;
}

}  // namespace convoy
