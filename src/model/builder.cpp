#include "convoy/model/builder.h"

#include <algorithm>

#include "convoy/base/hash.h"
#include "convoy/graph/backward.h"
#include "convoy/kernels/random.h"
#include "convoy/ops/ops.h"

namespace convoy {

Builder::Builder(Graph& graph, Mode mode, uint64_t seed, ops::UpdateRulePtr optimizer)
    : graph_(graph), mode_(mode), seed_(seed), optimizer_(std::move(optimizer)) {
  VariableId id = 0;
  for (const Variable& variable : graph.variables) variables_[variable.name] = id++;
}

VariableId Builder::declare(Variable variable) {
  const auto next = static_cast<VariableId>(graph_.variables.size());
  const auto [entry, is_new] = variables_.emplace(variable.name, next);
  if (is_new) graph_.variables.push_back(std::move(variable));
  return entry->second;
}

ValueId Builder::parameter(const std::string& name, const Shape& shape, Initialiser initialise) {
  const VariableId id =
      declare({name, shape, Variable::Role::parameter, std::move(initialise), optimizer_});
  return parameters_.emplace_back(program().read(id, shape));
}

ValueId Builder::slot_info() {
  if (slot_info_ == no_value) {
    slot_info_ = program().feed(Feed::slot_info, {{sizeof(kernels::SlotInfo)}, DType::u8});
  }
  return slot_info_;
}

void Builder::end_layer(const std::string& name, const std::string& type, ValueId output) {
  if (!is_training()) return;
  LayerInfo& layer = graph_.layers.emplace_back(LayerInfo{name, type, program().type(output)});
  while (parameters_in_layers_ < parameters_.size()) {
    layer.parameters += program().type(parameters_[parameters_in_layers_++]).elements();
  }
}

uint64_t Builder::random_key(const std::string& purpose) const {
  return hash64(seed_, purpose);
}

void Builder::add_gradients(ValueId result, ValueId seed) {
  const ValueIds gradients = differentiate(program(), result, seed, parameters_, ops::add());
  for (size_t i = 0; i < gradients.size(); ++i) {
    program().contribute(program().values()[parameters_[i]].index, gradients[i]);
  }
}

Initialiser uniform(float bound, uint64_t key) {
  return [bound, random = kernels::RandomStream{key}](std::span<float> values) {
    kernels::FourWords bits{};
    for (size_t i = 0; i < values.size(); ++i) {
      if (i % 4 == 0) bits = random.draw(0, 0, i / 4);
      values[i] = (2 * kernels::unit_interval(bits.word[i % 4]) - 1) * bound;
    }
  };
}

Initialiser constant(float value) {
  return [value](std::span<float> values) { std::ranges::fill(values, value); };
}

}  // namespace convoy
