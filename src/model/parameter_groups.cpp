// Parameters that an optimizer treats otherwise than the rest: without weight decay, or at the
// lower rate of an early stage.
#include <cmath>
#include <set>

#include "optimizer.h"

namespace convoy {
namespace {

using ParametersByLayer = std::map<std::string, std::vector<Variable*>>;

/// A parameter belongs to the layer whose name is the longest start of its own, since a layer may
/// have parts, as in "attention.q_proj.weight". A module's loose parameter is a layer by itself.
ParametersByLayer parameters_by_layer(std::vector<Variable>& variables,
                                      const std::vector<NamedLayer>& layers) {
  std::set<std::string> names;
  for (const NamedLayer& layer : layers) names.insert(layer.name);
  ParametersByLayer parameters;
  for (Variable& variable : variables) {
    if (!variable.is_parameter()) continue;
    std::string owner = variable.name;
    while (!names.contains(owner) && contains(owner, ".")) owner.resize(owner.rfind('.'));
    if (names.contains(owner)) parameters[owner].push_back(&variable);
  }
  return parameters;
}

/// What no_decay calls the layer's parameters.
std::string kind_of(const NamedLayer& layer) {
  return layer.type.ends_with("_norm") ? "norm" : layer.type;
}

/// Recurrent layers have biases such as "bias_ih_l0", and nn.MultiheadAttention has "in_proj_bias".
bool is_bias(const Variable& parameter) {
  return parameter.name.substr(parameter.name.rfind('.') + 1).starts_with("bias") ||
         parameter.name.ends_with("_bias");
}

/// Gives each stage the number of stages that follow it. One that has nothing but norms,
/// positions or a class token counts as part of the stage before it, or of the first.
std::map<std::string, int> stages_to_head(const std::vector<NamedLayer>& layers) {
  std::map<std::string, int> places;
  for (const NamedLayer& layer : layers) {
    if (is_among(kind_of(layer), std::array{"norm", "positions", "class_token"})) continue;
    places.emplace(layer.stage, static_cast<int>(places.size()));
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
  const ParametersByLayer parameters = parameters_by_layer(variables, layers);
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
      const bool is_exempt = is_among(kind_of(layer), optimizer.no_decay) ||
                             (is_bias(*parameter) && is_among("bias", optimizer.no_decay));
      const bool is_frozen = !parameter->rule;
      if (is_exempt && !is_frozen) parameter->rule = without_decay;
    }
  }
}

}  // namespace convoy
