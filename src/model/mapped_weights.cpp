#include "convoy/model/mapped_weights.h"

#include <algorithm>
#include <numeric>

#include "convoy/ops/ops.h"
#include "convoy/ops/unpacking.h"

namespace convoy {
namespace {

struct Unpacking {
  DType type;
  VariableId scales = no_variable;
};

bool is_reordered(const Shape& shape) {
  return shape.size() > 2 && element_count(shape) > shape.front() * shape.back();
}

/// Appends the nodes that give what `wanted`, a variable or some of its rows, should be.
ValueId add_unpacking(Program& program, const Value& wanted, const Unpacking& stored) {
  const Shape& shape = wanted.type.shape;
  Value packed = wanted;
  packed.type = {is_reordered(shape) ? stored_shape({.shape = shape}) : shape, stored.type};
  ValueId x = program.add_value(packed);
  if (stored.scales != no_variable) {
    const int64_t first_row = wanted.first / (element_count(shape) / shape[0]);
    x = program.apply(ops::dequantise(), {x, program.read(stored.scales, {shape[0]}, first_row)});
  } else if (is_half(stored.type)) {
    x = program.apply(ops::cast(DType::f32), {x});
  }
  return is_reordered(shape) ? program.apply(ops::filter_channels_last(), {x}) : x;
}

void unpack_before_use(Program& program, const std::map<VariableId, Unpacking>& unpackings) {
  for (Node& node : program.take_nodes()) {
    program.begin_layer(node.layer);
    for (ValueId& input : node.inputs) {
      const Value value = program.value(input);
      if (value.source != Value::Source::variable || !unpackings.contains(value.index)) continue;
      input = add_unpacking(program, value, unpackings.at(value.index));
    }
    program.append(std::move(node));
  }
}

std::vector<VariableId> smallest_first(const Graph& graph) {
  std::vector<VariableId> ids(graph.variables.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids, {},
                           [&](VariableId id) { return element_count(graph.variables[id].shape); });
  return ids;
}

}  // namespace

void map_weights(Graph& graph,
                 const std::function<std::optional<MappedTensor>(const Variable&)>& find,
                 int64_t loaded_bytes) {
  std::map<VariableId, Unpacking> unpackings;
  for (const VariableId id : smallest_first(graph)) {
    Variable& variable = graph.variables[id];
    const std::optional<MappedTensor> tensor = find(variable);
    if (!tensor) continue;
    if (tensor->type != DType::f32 || is_reordered(variable.shape)) {
      loaded_bytes -= byte_count(variable.shape, DType::f32);
      if (loaded_bytes >= 0) continue;
      unpackings[id] = {tensor->type};
    }
    variable.mapped = tensor->values;
    variable.initialise = nullptr;
    if (tensor->scales == nullptr) continue;
    unpackings[id].scales = static_cast<VariableId>(graph.variables.size());
    graph.variables.push_back({.name = variable.name + "_scale",
                               .shape = {variable.shape[0]},
                               .role = Variable::Role::constant,
                               .mapped = tensor->scales});
  }
  for (Program* program : graph.programs()) unpack_before_use(*program, unpackings);
}

}  // namespace convoy
