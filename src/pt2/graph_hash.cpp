#include "graph_hash.h"

#include "convoy/base/text.h"

namespace convoy::pt2 {
namespace {

void add_graph(Hasher& hasher, const Graph& graph);

void add_argument(Hasher& hasher, const Argument& argument) {
  hasher.add(fmt::format("{} {} {} {}", static_cast<int>(argument.kind), argument.integer,
                         argument.items.size(), argument.text));
  hasher.add(&argument.real, sizeof argument.real);
  for (const Argument& item : argument.items) add_argument(hasher, item);
  if (argument.graph) add_graph(hasher, *argument.graph);
}

void add_graph(Hasher& hasher, const Graph& graph) {
  for (const std::string& input : graph.inputs) hasher.add(input);
  for (const Node& node : graph.nodes) {
    hasher.add(fmt::format("{}.{} in {}", node.op, node.overload, node.module));
    for (const NamedArgument& input : node.inputs) {
      hasher.add(input.name);
      add_argument(hasher, input.value);
    }
    for (const Argument& output : node.outputs) add_argument(hasher, output);
  }
  for (const Argument& output : graph.outputs) add_argument(hasher, output);
  for (const auto& [name, meta] : graph.tensors) {
    hasher.add(fmt::format("{} {}", name, meta.dtype));
    for (size_t axis = 0; axis < meta.shape.size(); ++axis) {
      hasher.add(meta.is_symbolic[axis] ? "any" : std::to_string(meta.shape[axis]));
    }
  }
}

}  // namespace

void add_program(Hasher& hasher, const Program& program) {
  add_graph(hasher, program.graph);
  for (const Port& port : program.inputs) hasher.add("in " + port.name);
  for (const Port& port : program.outputs) hasher.add("out " + port.name);
  for (const auto& [value, tensor] : program.stored) {
    hasher.add(fmt::format("{} {} {} {} {} {}", value, tensor.name, tensor.owner,
                           static_cast<int>(tensor.role), tensor.requires_grad,
                           tensor.is_persistent));
  }
  for (const auto& [name, argument] : program.fixed) add_argument(hasher, argument);
  for (const auto& [buffer, value] : program.mutations)
    hasher.add(fmt::format("{} {}", buffer, value));
}

}  // namespace convoy::pt2
