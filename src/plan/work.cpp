#include "convoy/plan/work.h"

#include "convoy/base/hash.h"
#include "convoy/base/text.h"

namespace convoy {
namespace {

ProgramWork measure_work(const Program& program, Hasher& signature) {
  ProgramWork work{.commands = std::ssize(measure_commands(program, cpu_model()))};
  for (const Node& node : program.nodes()) {
    const double flops = cost_of(program, node, cpu_model()).flops;
    work.flops += flops;
    work.flops_by_layer[node.layer] += flops;
    signature.add(node.op->name());
    for (const ValueIds* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        work.bytes += static_cast<double>(program.type(value).bytes());
        signature.add(format_shape(program.type(value).shape));
      }
    }
  }
  return work;
}

}  // namespace

Work work_of(const Graph& graph) {
  Hasher signature;
  Work work{.train = measure_work(graph.train, signature),
            .eval = measure_work(graph.eval, signature),
            .slots = graph.slots,
            .micro_batch = graph.micro_batch};
  for (const Variable& variable : graph.variables) {
    const auto bytes = static_cast<double>(byte_count(variable.shape, DType::f32));
    work.variable_bytes += bytes;
    work.update_bytes += bytes * static_cast<double>(3 + 2 * variable.rule->state_names().size());
  }
  signature.add(cat(graph.slots, ' ', work.update_bytes));
  work.signature = signature.hex();
  return work;
}

}  // namespace convoy
