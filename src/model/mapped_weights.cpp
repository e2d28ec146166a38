#include <algorithm>
#include <numeric>

#include "convoy/model/model.h"
#include "convoy/ops/half_weights.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/unpacking.h"

namespace convoy {
namespace {

/// What lies between a mapped variable and the tensor that its readers expect.
struct Unpacking {
  bool is_reordered = false;
  VariableId scales = no_variable;
};

/// Appends the nodes that compute `wanted`, which is all of a mapped variable or some of its rows.
ValueId add_unpacking(Program& program, const Value& wanted, DType stored, const Unpacking& how) {
  const Shape& shape = wanted.type.shape;
  const int64_t row = element_count(shape) / shape[0];
  ValueId x = program.read(wanted.index, how.is_reordered ? Shape{shape[0], row} : shape,
                           wanted.first, stored);
  if (how.scales != no_variable) {
    const ValueId scales = program.read(how.scales, {shape[0]}, wanted.first / row);
    x = program.apply(ops::dequantise(), {x, scales});
  } else if (is_half(stored)) {
    x = program.apply(ops::cast(DType::f32), {x});
  }
  // A filter's row in a file is channels first, just as a flattened sample is.
  if (how.is_reordered) x = program.apply(ops::unflatten({shape.begin() + 1, shape.end()}), {x});
  return is_half(wanted.type.dtype) ? program.apply(ops::cast(wanted.type.dtype), {x}) : x;
}

void unpack_before_use(Program& program, const std::vector<Variable>& variables,
                       const std::map<VariableId, Unpacking>& unpackings) {
  for (Node& node : program.take_nodes()) {
    program.begin_layer(node.layer);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value value = program.value(node.inputs[i]);
      if (value.source != Value::Source::variable || !unpackings.contains(value.index)) continue;
      const DType stored = variables[value.index].dtype;
      // A lookup widens only the rows that it reads, which is far less than a whole table.
      const bool reads_as_stored =
          is_half(stored) && !is_half(value.type.dtype) && ops::looks_up_half(node.op->traits(), i);
      node.inputs[i] = reads_as_stored
                           ? program.read(value.index, value.type.shape, value.first, stored)
                           : add_unpacking(program, value, stored, unpackings.at(value.index));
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
    if (tensor->type != variable.dtype || variable.taps() > 1) {
      loaded_bytes -= variable.bytes();
      if (loaded_bytes >= 0) continue;
      unpackings[id] = {.is_reordered = variable.taps() > 1};
    }
    if (variable.taps() > 1) {
      variable.shape = stored_shape(variable);
      variable.layout = Variable::Layout::plain;
    }
    variable.dtype = tensor->type;
    variable.residence = {.kind = Residence::Kind::file, .address = tensor->values};
    variable.initialise = nullptr;
    if (tensor->scales == nullptr) continue;
    unpackings[id].scales = static_cast<VariableId>(graph.variables.size());
    graph.variables.push_back(
        {.name = variable.name + "_scale",
         .shape = {variable.shape[0]},
         .role = Variable::Role::constant,
         .residence = {.kind = Residence::Kind::file, .address = tensor->scales}});
  }
  for (Program* program : graph.programs())
    unpack_before_use(*program, graph.variables, unpackings);
}

}  // namespace convoy
