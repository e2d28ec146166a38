// Rewrites that spare passes over large tensors. Those passes are bound by memory on any device.
#include "fusion.h"

#include <algorithm>
#include <utility>

#include "batch_norm.h"
#include "pool.h"

namespace convoy::ops {
namespace {

class Fuser {
 public:
  explicit Fuser(Program& program)
      : program_(program), nodes_(program.take_nodes()), readers_(program.values().size()) {
    for (const Node& node : nodes_) {
      for (const ValueId input : node.inputs) ++readers_[input];
    }
    for (const ValueId result : program.results()) ++readers_[result];
  }

  void run() {
    for (size_t first = 0; first < nodes_.size();) {
      size_t taken = fuse_norm(first);
      if (taken == 0) taken = pool_first(first);
      if (taken == 0) program_.append(nodes_[first++]);
      first += taken;
    }
  }

 private:
  /// The node after `index`, if it alone reads that node's result, and does so once.
  const Node* follower(size_t index) const {
    const ValueId result = nodes_[index].outputs[0];
    if (index + 1 == nodes_.size() || readers_[result] != 1) return nullptr;
    const ValueIds& inputs = nodes_[index + 1].inputs;
    return std::ranges::count(inputs, result) == 1 ? &nodes_[index + 1] : nullptr;
  }

  std::optional<float> slope_after(size_t index) const {
    return follower(index) != nullptr ? rectifier_slope(*follower(index)->op) : std::nullopt;
  }

  const Window* window_after(size_t index) const {
    return follower(index) != nullptr ? max_pool_window(*follower(index)->op) : nullptr;
  }

  // These two append what replaces the nodes from `first` on, and return how many those are.

  size_t fuse_norm(size_t first) {
    Node fused = nodes_[first];
    const std::optional<float> eps = batch_norm_eps(*fused.op);
    if (!eps || follower(first) == nullptr) return 0;
    const bool has_shortcut = follower(first)->op->name() == add()->name();
    size_t last = first + (has_shortcut ? 2 : 1);
    const std::optional<float> slope = slope_after(last - 1);
    if (!slope) return 0;
    fused.op = norm_rectify(*eps, *slope);
    if (has_shortcut) {
      const ValueIds& terms = nodes_[first + 1].inputs;
      fused.inputs.push_back(terms[terms[0] == fused.outputs[0] ? 1 : 0]);
    } else if (const Window* window = window_after(last); window != nullptr && *slope == 0) {
      if (OpPtr whole = norm_relu_pool(*eps, *window, program_.type(fused.inputs[0]))) {
        fused.op = std::move(whole);
        ++last;
      }
    }
    fused.outputs[0] = nodes_[last].outputs[0];
    TensorTypes inputs;
    for (const ValueId input : fused.inputs) inputs.push_back(program_.type(input));
    const TensorTypes outputs = fused.op->output_types(inputs);
    while (fused.outputs.size() < outputs.size()) {
      fused.outputs.push_back(program_.add_value({outputs[fused.outputs.size()]}));
    }
    program_.append(std::move(fused));
    return last + 1 - first;
  }

  /// A bias and a rectifier keep the order of values, and so may wait for the smaller tensor.
  size_t pool_first(size_t first) {
    Node source = nodes_[first];
    if (!slope_after(first) || window_after(first + 1) == nullptr) return 0;
    Node rectifier = nodes_[first + 1];
    Node pool = nodes_[first + 2];
    const TensorType pooled = program_.type(pool.outputs[0]);
    pool.inputs = rectifier.inputs;
    rectifier.outputs[0] = std::exchange(pool.outputs[0], program_.add_value({pooled}));
    rectifier.inputs = {pool.outputs[0]};
    std::optional<Node> bias;
    if (source.op->name() == "conv" && source.inputs.size() == 3) {
      bias = {add_bias(),
              {pool.outputs[0], source.inputs[2]},
              {program_.add_value({pooled})},
              source.layer};
      source.inputs.pop_back();
      rectifier.inputs = bias->outputs;
    }
    program_.append(std::move(source));
    program_.append(std::move(pool));
    if (bias) program_.append(std::move(*bias));
    program_.append(std::move(rectifier));
    return 3;
  }

  Program& program_;
  std::vector<Node> nodes_;
  std::vector<int> readers_;
};

}  // namespace

void fuse(Program& program) {
  Fuser(program).run();
}

}  // namespace convoy::ops
