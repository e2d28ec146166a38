// Reverse-mode differentiation. Gradient rules append ordinary nodes to the same program.
#pragma once

#include "convoy/graph/program.h"

namespace convoy {

/// What a gradient rule sees of its node.
class Backward {
 public:
  Backward(Program& program, Node node, ValueIds gradients, std::vector<bool> wanted)
      : program_(program),
        node_(std::move(node)),
        gradients_(std::move(gradients)),
        wanted_(std::move(wanted)),
        results_(node_.inputs.size(), no_value) {}

  Program& program() { return program_; }
  size_t input_count() const { return node_.inputs.size(); }
  ValueId input(size_t i) const { return node_.inputs.at(i); }
  ValueId output(size_t i = 0) const { return node_.outputs.at(i); }
  TensorType input_type(size_t i) const { return program_.type(input(i)); }

  /// The gradient of the first output.
  ValueId gradient() const;
  /// For a rule that differentiates several outputs: the gradient of one, or no_value if none
  /// reaches it.
  ValueId take_gradient(size_t output);
  /// Throws Error if a further output has a gradient that the rule has not taken.
  void require_all_taken() const;

  /// Whether input `i` exists and leads back to something that is trained.
  bool wants(size_t i) const { return i < wanted_.size() && wanted_[i]; }

  /// Sets the gradient of input `i`. It does nothing if that gradient is not wanted.
  void give(size_t i, ValueId gradient);

  /// Sets that gradient to op(inputs), and appends no node if it is not wanted.
  void give(size_t i, OpPtr op, const ValueIds& inputs);

  const ValueIds& results() const { return results_; }

 private:
  Program& program_;
  Node node_;
  ValueIds gradients_;  // by output
  std::vector<bool> wanted_;
  ValueIds results_;
};

/// Appends the nodes that carry `seed`, the gradient of `result`, back to `sources`, and returns
/// their gradients: no_value for one that does not affect the result. `add` sums two gradients.
ValueIds differentiate(Program& program, ValueId result, ValueId seed, const ValueIds& sources,
                       const OpPtr& add);

}  // namespace convoy
