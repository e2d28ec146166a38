#include "convoy/ops/half_weights.h"

#include "convoy/ops/ops.h"

namespace convoy::ops {
namespace {

void read_half_variables(Program& program, const std::vector<Variable>& variables) {
  std::vector<bool> was_wide(program.values().size());
  for (ValueId id = 0; id < std::ssize(was_wide); ++id) {
    Value& value = program.value(id);
    if (value.source != Value::Source::variable || !is_half(variables[value.index].dtype)) continue;
    value.type.dtype = variables[value.index].dtype;
    was_wide[id] = true;
  }
  for (Node& node : program.take_nodes()) {
    const OpTraits traits = node.op->traits();
    if (traits.is_rounding && was_wide[node.inputs[0]]) {
      program.value(node.outputs[0]) = program.value(node.inputs[0]);
      continue;
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ValueId& input = node.inputs[i];
      if (!was_wide[input] || looks_up_half(traits, i)) continue;
      const ValueId wide = program.add_value({{program.type(input).shape}});
      program.append({cast(DType::f32), {input}, {wide}, node.layer, node.is_backward});
      input = wide;
    }
    program.append(std::move(node));
  }
}

}  // namespace

bool looks_up_half(const OpTraits& traits, size_t input) {
  return traits.is_lookup && traits.half_inputs == std::vector{input} &&
         traits.half_outputs.empty();
}

void store_frozen_in_half(Graph& graph, DType half_type) {
  for (Variable& variable : graph.variables) {
    if (is_half(half_type) && variable.is_frozen_matrix()) variable.dtype = half_type;
  }
  // The update of an average reads its source in fp32.
  for (const Variable& variable : graph.variables) {
    if (variable.source != no_variable) graph.variables[variable.source].dtype = DType::f32;
  }
  for (Program* program : graph.programs()) read_half_variables(*program, graph.variables);
}

}  // namespace convoy::ops
