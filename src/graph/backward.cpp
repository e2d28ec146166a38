#include "convoy/graph/backward.h"

#include <algorithm>
#include <utility>

#include "convoy/base/error.h"

namespace convoy {
namespace {

/// For each value, whether a gradient can flow from it to one of the sources.
std::vector<bool> find_dependents(const Program& program, const ValueIds& sources) {
  std::vector<bool> depends(program.values().size());
  for (const ValueId source : sources) depends.at(source) = true;
  for (const Node& node : program.nodes()) {
    if (node.op->traits().stops_gradient) continue;
    for (const ValueId input : node.inputs) {
      if (!depends[input]) continue;
      for (const ValueId output : node.outputs) depends[output] = true;
    }
  }
  return depends;
}

}  // namespace

void Op::differentiate(Backward& /*backward*/) const {
  throw Error("the op {} has no gradient", name());
}

ValueId Backward::gradient() const {
  if (gradients_[0] == no_value) require_all_taken();
  return gradients_[0];
}

ValueId Backward::take_gradient(size_t output) {
  return std::exchange(gradients_.at(output), no_value);
}

void Backward::require_all_taken() const {
  for (size_t i = 1; i < gradients_.size(); ++i) {
    if (gradients_[i] == no_value) continue;
    throw Error("the op {} has no gradient for its output {}, on which the result depends",
                node_.op->name(), i);
  }
}

void Backward::give(size_t i, ValueId gradient) {
  if (!wants(i)) return;
  ensure(program_.type(gradient) == input_type(i), "a gradient has its value's type");
  results_[i] = gradient;
}

void Backward::give(size_t i, OpPtr op, const ValueIds& inputs) {
  if (wants(i)) give(i, program_.apply(std::move(op), inputs));
}

ValueIds differentiate(Program& program, ValueId result, ValueId seed, const ValueIds& sources,
                       const OpPtr& add) {
  const std::vector<bool> depends = find_dependents(program, sources);
  ValueIds gradients(program.values().size(), no_value);
  gradients.at(result) = seed;
  program.begin_backward();

  for (size_t index = program.nodes().size(); index-- > 0;) {
    const Node node = program.nodes()[index];  // a copy, since the list grows below
    std::vector<bool> wanted;
    for (const ValueId input : node.inputs) wanted.push_back(depends[input]);
    const ValueIds given = transformed(node.outputs, [&](ValueId y) { return gradients[y]; });
    const auto is_none = [](ValueId gradient) { return gradient == no_value; };
    if (std::ranges::all_of(given, is_none) || !depends[node.outputs[0]]) continue;

    program.begin_layer(node.layer);
    Backward backward(program, node, given, wanted);
    node.op->differentiate(backward);
    backward.require_all_taken();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!wanted[i]) continue;
      const ValueId part = backward.results()[i];
      ensure(part != no_value, "a gradient rule covers every wanted input");
      ValueId& total = gradients[node.inputs[i]];
      total = total == no_value ? part : program.apply(add, {total, part});
    }
  }

  return transformed(sources, [&](ValueId source) { return gradients[source]; });
}

}  // namespace convoy
