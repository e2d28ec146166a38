// Parameters that an optimizer treats otherwise than the rest: without weight decay, or at the
// lower rate of an early stage.
#include <cmath>

#include "optimizer.h"

namespace convoy {
namespace {

using ParametersByLayer = std::map<std::string, std::vector<Variable*>>;

ParametersByLayer parameters_by_layer(std::vector<Variable>& variables) {
  ParametersByLayer parameters;
  for (Variable& variable : variables) {
    if (!variable.is_parameter()) continue;
    parameters[variable.name.substr(0, variable.name.rfind('.'))].push_back(&variable);
  }
  return parameters;
}

/// Recurrent layers have biases such as "bias_ih_l0".
bool is_bias(const Variable& parameter) {
  return parameter.name.substr(parameter.name.rfind('.') + 1).starts_with("bias");
}

/// Gives each stage the number of stages that follow it. One that has nothing but norms counts as
/// part of the stage before it, or of the first.
std::map<std::string, int> stages_to_head(const std::vector<NamedLayer>& layers) {
  std::map<std::string, int> places;
  for (const NamedLayer& layer : layers) {
    if (!layer.is_norm) places.emplace(layer.stage, static_cast<int>(places.size()));
  }
  const int head = std::max(static_cast<int>(places.size()) - 1, 0);
  int previous = 0;
  for (const NamedLayer& layer : layers)
    previous = places.emplace(layer.stage, previous).first->second;
  for (auto& [stage, place] : places) place = head - place;
  return places;
}

}  // namespace

void group_parameters(std::vector<Variable>& variables, const std::vector<NamedLayer>& layers,
                      const OptimizerSpec& optimizer) {
  const ParametersByLayer parameters = parameters_by_layer(variables);
  const std::vector<NamedLayer> with_parameters =
      filtered(layers, [&](const NamedLayer& layer) { return parameters.contains(layer.name); });
  const std::map<std::string, int> distances = stages_to_head(with_parameters);
  Tree keys = optimizer.table;
  keys.set("weight_decay", 0.0);
  const UpdateRulePtr without_decay = make_optimizer(optimizer.type, keys);
  for (const NamedLayer& layer : with_parameters) {
    const double scale = std::pow(optimizer.layer_decay, distances.at(layer.stage));
    for (Variable* parameter : parameters.at(layer.name)) {
      parameter->lr_scale = static_cast<float>(parameter->lr_scale * scale);
      const bool is_exempt = (layer.is_norm && !optimizer.decays_norms) ||
                             (is_bias(*parameter) && !optimizer.decays_biases);
      const bool is_frozen = !parameter->rule;
      if (is_exempt && !is_frozen) parameter->rule = without_decay;
    }
  }
}

}  // namespace convoy
