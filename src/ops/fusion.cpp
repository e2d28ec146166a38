// Rewrites that spare passes over large tensors. Those passes are bound by memory on any device.
#include "fusion.h"

#include <algorithm>
#include <map>
#include <utility>

#include "batch_norm.h"
#include "convoy/base/lists.h"
#include "convoy/ops/elementwise.h"
#include "pool.h"

namespace convoy::ops {
namespace {

class Fuser {
 public:
  explicit Fuser(Program& program)
      : program_(program), readers_(count_readers(program)), nodes_(program.take_nodes()) {}

  void run() {
    for (size_t first = 0; first < nodes_.size();) {
      size_t taken = fuse_norm(first);
      if (taken == 0) taken = fuse_instance_norm(first);
      if (taken == 0) taken = pool_first(first);
      if (taken == 0) fused_.push_back(nodes_[first++]);
      first += taken;
    }
    for (Node& node : fused_) program_.append(std::move(node));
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

  /// Fusion may choose another of several equal winners, so it leaves a pool whose winners are
  /// read.
  const Window* window_after(size_t index) const {
    const Node* pool = follower(index);
    return pool != nullptr && readers_[pool->outputs.back()] == 0 ? max_pool_window(*pool->op)
                                                                  : nullptr;
  }

  /// Where the node that makes `value` stands among those that are done.
  std::vector<Node>::iterator find_producer(ValueId value) {
    const auto found = std::find_if(fused_.rbegin(), fused_.rend(),
                                    [&](const Node& node) { return node.outputs[0] == value; });
    return found == fused_.rend() ? fused_.end() : found.base() - 1;
  }

  bool adds_equal_shapes(const Node& node) const {
    return node.op->name() == add()->name() &&
           program_.type(node.inputs[0]) == program_.type(node.inputs[1]);
  }

  bool comes_from_product(ValueId value) {
    const auto source = find_producer(value);
    return source != fused_.end() && source->op->traits().is_product;
  }

  /// Whether two batch norms that are added can be one op. Their inputs must then be stored in one
  /// type, as products' results are.
  bool can_pair(const Node& first, const Node& second) {
    const auto is_read = [&](ValueId output) { return readers_[output] > 0; };
    return batch_norm_eps(*second.op) && readers_[second.outputs[0]] == 1 &&
           std::ranges::count_if(second.outputs, is_read) == 1 &&
           comes_from_product(first.inputs[0]) && comes_from_product(second.inputs[0]);
  }

  void join_shortcut(Node& norm, ValueId shortcut, float eps, float slope) {
    const auto other = find_producer(shortcut);
    if (other == fused_.end() || !can_pair(norm, *other)) {
      norm.op = residual({eps}, slope);
      norm.inputs.push_back(shortcut);
      return;
    }
    norm.op = residual({eps, batch_norm_eps(*other->op).value()}, slope);
    append(norm.inputs, other->inputs);
    norm.outputs.insert(norm.outputs.end(), other->outputs.begin() + 1, other->outputs.end());
    fused_.erase(other);
  }

  // These three append what replaces the nodes from `first` on, and return how many those are.

  size_t fuse_norm(size_t first) {
    Node fused = nodes_[first];
    const std::optional<float> eps = batch_norm_eps(*fused.op);
    if (!eps || follower(first) == nullptr) return 0;
    const bool has_shortcut = adds_equal_shapes(*follower(first));
    size_t last = first + (has_shortcut ? 2 : 1);
    const std::optional<float> slope = slope_after(last - 1);
    if (!slope) return 0;
    fused.op = norm_rectify(*eps, *slope);
    if (has_shortcut) {
      const ValueIds& terms = nodes_[first + 1].inputs;
      join_shortcut(fused, terms[terms[0] == fused.outputs[0] ? 1 : 0], *eps, *slope);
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
    fused_.push_back(std::move(fused));
    return last + 1 - first;
  }

  size_t fuse_instance_norm(size_t first) {
    const std::optional<float> slope = slope_after(first);
    if (!slope) return 0;
    Node fused = nodes_[first];
    fused.op = rectified_instance_norm(*fused.op, *slope);
    if (!fused.op) return 0;
    fused.outputs[0] = nodes_[first + 1].outputs[0];
    fused_.push_back(std::move(fused));
    return 2;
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
    fused_.push_back(std::move(source));
    fused_.push_back(std::move(pool));
    if (bias) fused_.push_back(std::move(*bias));
    fused_.push_back(std::move(rectifier));
    return 3;
  }

  Program& program_;
  std::vector<int> readers_;
  std::vector<Node> nodes_;
  std::vector<Node> fused_;
};

/// A value that a layer reads many times, as a head's tiles do, gets its gradient term by term.
/// In 16 bits such a total would soon swallow the small terms, so all but the first sums are fp32.
void widen_long_sums(std::vector<Node>& nodes) {
  constexpr int most_half_additions = 6;
  std::map<std::pair<std::string, ValueId>, int> additions;
  for (Node& node : nodes) {
    if (!node.is_backward || node.op->name() != add()->name()) continue;
    const int count = additions[{node.layer, node.inputs[0]}] + 1;
    additions[{node.layer, node.outputs[0]}] = count;
    if (count > most_half_additions) node.op = add_in_fp32();
  }
}

}  // namespace

std::vector<int> count_readers(const Program& program) {
  std::vector<int> readers(program.values().size());
  for (const Node& node : program.nodes()) {
    for (const ValueId input : node.inputs) ++readers[input];
  }
  for (const ValueId result : program.results()) ++readers[result];
  for (const Contribution& contribution : program.contributions()) ++readers[contribution.value];
  return readers;
}

void fuse(Program& program) {
  Fuser(program).run();
}

void fuse_gradients(Program& program) {
  join_padded_gradients(program);
  const std::vector<int> readers = count_readers(program);
  std::vector<Node> nodes = program.take_nodes();
  widen_long_sums(nodes);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const ValueId result = nodes[i].outputs[0];
    const bool is_absorbed = i + 1 < nodes.size() && can_add_to_last_input(nodes[i + 1]) &&
                             nodes[i + 1].inputs.back() == result && readers[result] == 1 &&
                             nodes[i].op->name() == add()->name();
    if (is_absorbed) {
      nodes[i + 1].inputs.back() = nodes[i].inputs[0];
      nodes[i + 1].inputs.push_back(nodes[i].inputs[1]);
    } else {
      program.append(std::move(nodes[i]));
    }
  }
}

}  // namespace convoy::ops
