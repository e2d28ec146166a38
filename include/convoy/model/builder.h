// What layers are built with.
#pragma once

#include <map>

#include "convoy/job/job.h"
#include "convoy/ops/update_rules.h"

namespace convoy {

enum class Mode { train, eval };

using Initialiser = std::function<void(std::span<float>)>;

/// Builds one of a graph's two programs. Both share the variables, which go by name.
class Builder {
 public:
  Builder(Graph& graph, Mode mode, uint64_t seed, ops::UpdateRulePtr optimizer);

  Program& program() { return mode_ == Mode::train ? graph_.train : graph_.eval; }
  bool is_training() const { return mode_ == Mode::train; }
  int64_t slots() const { return graph_.slots; }

  /// Adds the variable unless one has its name.
  VariableId declare(Variable variable);

  /// Declares a parameter and reads it.
  ValueId parameter(const std::string& name, const Shape& shape, Initialiser initialise);

  ValueId slot_info();

  /// Records a layer, which owns the parameters declared since the one before.
  void end_layer(const std::string& name, const std::string& type, ValueId output);

  /// The key for the random draws of `purpose`. Since it goes by name, adding a layer leaves other
  /// named layers' weights and masks as they were.
  uint64_t random_key(const std::string& purpose) const;

  /// Appends the backward pass from `result`, whose gradient is `seed`, to all parameters, and
  /// contributes their gradients.
  void add_gradients(ValueId result, ValueId seed);

 private:
  Graph& graph_;
  Mode mode_;
  uint64_t seed_;
  ops::UpdateRulePtr optimizer_;
  std::map<std::string, VariableId> variables_;
  ValueIds parameters_;
  size_t parameters_in_layers_ = 0;
  ValueId slot_info_ = no_value;
};

/// Uniform in [-bound, bound).
Initialiser uniform(float bound, uint64_t key);
Initialiser constant(float value);

/// Appends the network and returns its output. Throws InputError with the layer's place in the
/// file.
ValueId add_network(Builder& builder, NetworkSpec& network, ValueId input);

}  // namespace convoy
