// From what a module's forward() returns to the output that a task trains on.
#include <algorithm>
#include <set>

#include "convoy/ops/ops.h"
#include "convoy/ops/tensor.h"
#include "module_network.h"

namespace convoy {
namespace {

constexpr const char* own_loss_fix =
    "compute the loss in forward(), return that, and set type = \"module\" under [task]";

/// The node that computes a value, apart from the nodes that only move its elements after that.
struct Ending {
  std::string op;
  Attributes attributes;
  ValueId input = no_value;
  std::vector<OpPtr> moves;  ///< In the order in which they follow the op.
};

Ending ending_of(const Program& program, ValueId value) {
  Ending ending;
  while (const Node* node = program.producer(value)) {
    ending.op = node->op->name();
    ending.attributes = node->op->attributes();
    if (node->inputs.empty()) break;
    value = ending.input = node->inputs[0];
    if (!is_among(ending.op, {"reshape", "permute", "slice", "select", "expand"})) break;
    ending.moves.insert(ending.moves.begin(), node->op);
  }
  return ending;
}

/// The value as it would be without its ending's op.
ValueId before_ending(Builder& builder, const Ending& ending) {
  ValueId value = ending.input;
  for (const OpPtr& move : ending.moves) value = builder.apply(move, {value});
  return value;
}

/// Whether the rows of the ending's softmax are still the rows of the value.
bool keeps_rows(const Program& program, const Ending& ending, ValueId value) {
  const auto is_reshape = [](const OpPtr& move) { return move->name() == "reshape"; };
  const int64_t axis = ending.attributes.at(0).value.integer();
  return (axis == -1 || axis + 1 == std::ssize(program.type(ending.input).shape)) &&
         std::ranges::all_of(ending.moves, is_reshape) &&
         program.type(ending.input).columns() == program.type(value).columns();
}

/// The trained parameters that a value depends on.
std::set<VariableId> parameters_behind(Builder& builder, ValueId result) {
  const Program& program = builder.program();
  std::set<VariableId> parameters;
  std::vector<bool> is_seen(program.values().size());
  for (ValueIds open{result}; !open.empty();) {
    const ValueId id = open.back();
    open.pop_back();
    if (is_seen[id]) continue;
    is_seen[id] = true;
    const Value& value = program.values()[id];
    if (value.source == Value::Source::variable) {
      const Variable& variable = builder.variable(value.index);
      if (variable.is_parameter() && variable.rule) parameters.insert(value.index);
    }
    const Node* node = program.producer(id);
    if (node != nullptr && !node->op->traits().stops_gradient) append(open, node->inputs);
  }
  return parameters;
}

/// Further results such as features or hidden states get only a warning. But PyTorch's training
/// loop would add a second head's loss, or a further loss, to the one that the task has.
void refuse_untrained_results(Builder& builder, const NetworkSpec& network,
                              const std::vector<aten::NamedTensor>& others, ValueId output) {
  const std::set<VariableId> trained = parameters_behind(builder, output);
  std::vector<std::string> ignored;
  for (const auto& [name, tensor] : others) {
    if (tensor.is_constant() || tensor.scalar() != pt2::Scalar::real) continue;
    const std::set<VariableId> own =
        parameters_behind(builder, tensor.value(builder, tensor.order()));
    const auto left =
        std::ranges::find_if(own, [&](VariableId id) { return !trained.contains(id); });
    if (left != own.end()) {
      refuse_module(network,
                    fmt::format("the task trains on one output, so the module's result '{}' would "
                                "go untrained, and {} with it; export the module without that "
                                "result, or {}",
                                name, builder.variable(*left).name, own_loss_fix));
    }
    if (!own.empty() && (tensor.rank() == 0 || contains(name, "loss"))) {
      refuse_module(network, fmt::format("the task would ignore the module's result '{}', which "
                                         "looks like a loss; export the module without it, or {}",
                                         name, own_loss_fix));
    }
    if (!own.empty()) ignored.push_back(fmt::format("'{}'", name));
  }
  if (ignored.empty()) return;
  warn_once_of_module(
      fmt::format("the task's loss ignores the results {} of {}; if they need a loss too, {}",
                  join_first(ignored), network.module->file.filename(), own_loss_fix));
}

/// The tensor as tasks hold it: [sample, positions..., channel].
ValueId with_channels_last(Builder& builder, aten::Tensor x, const Shape& input, bool is_text) {
  if (is_text) return x.value(builder);
  Shape shape = x.shape();
  // One number for each sample, or one at each of the input's positions, may lack its channel.
  const bool is_plain_map = input.size() > 3 && shape == Shape(input.begin(), input.end() - 1);
  if (shape.size() == 1 || is_plain_map) {
    shape.insert(shape.begin() + 1, 1);
    x = aten::reshape(x, shape);
  }
  return x.rank() > 2 ? x.value(builder, aten::channels_last(x.rank())) : x.value(builder);
}

/// Returns the logits whose softmax gives the probabilities that the module means.
ValueId class_logits(Builder& builder, const NetworkSpec& network, const NetworkOutput& output,
                     const Ending& ending) {
  if (const TensorType type = builder.type(output.value); type.columns() == 1) {
    // The cross-entropy of the scores (0, z) is the binary cross-entropy of the logit z.
    return builder.apply(ops::pad(std::ssize(type.shape) - 1, {1, 2}, 2), {output.logits});
  }
  if (ending.op == "sigmoid") {
    warn_once_of_module(fmt::format(
        "{} ends in a sigmoid, but the task takes a softmax over the classes, which then never "
        "becomes sure of one; remove the sigmoid from forward()",
        network.module->file.filename()));
  }
  // The result of a log_softmax is such logits as it is.
  if (ending.op != "softmax") return output.value;
  if (keeps_rows(builder.program(), ending, output.value)) return before_ending(builder, ending);
  refuse_module(
      network,
      "the module ends in a softmax, but the task's loss needs logits; remove the softmax "
      "from forward(), and export the module again");
}

}  // namespace

bool returns_loss(const pt2::Program& program) {
  const auto is_loss = [&](const pt2::Port& port) {
    const bool is_first = port.name.empty() || port.name == "0";
    return port.name == "loss" || (is_first && program.graph.tensors.at(port.value).shape.empty());
  };
  return std::ranges::any_of(program.outputs, is_loss);
}

size_t main_result_of(const NetworkSpec& network) {
  const pt2::Program& program = network.module->archive->program();
  const std::vector<std::string> names = transformed(program.outputs, &pt2::Port::name);
  if (names.empty()) refuse_module(network, "the module returns no tensor; return its output");
  if (returns_loss(program)) {
    refuse_module(network,
                  fmt::format("{} returns its own loss; set type = \"module\" under [task]",
                              network.module->file));
  }
  for (const char* name : {"logits", "out", "sample"}) {
    if (is_among(name, names)) return std::ranges::find(names, name) - names.begin();
  }
  if (names.size() == 1 || names[0] == "0") return 0;
  refuse_module(network, fmt::format("the module returns {}, and none is known to be its output; "
                                     "return just that, or name it 'logits', 'out' or 'sample'",
                                     join_first(names)));
}

NetworkOutput output_of_module(Builder& builder, const NetworkSpec& network,
                               const std::vector<aten::NamedTensor>& results, const Shape& input,
                               const NetworkSetting& setting) {
  // The graph of evaluation mode may have other results, such as no auxiliary ones.
  const std::string& name =
      network.module->archive->program().outputs[main_result_of(network)].name;
  const auto named = std::ranges::find(results, name, &aten::NamedTensor::name);
  std::vector<aten::NamedTensor> others = results;
  const auto index = named != results.end() ? named - results.begin() : 0;
  aten::Tensor main = results.at(index).tensor;
  others.erase(others.begin() + index);
  if (setting.gives_posterior && others.size() == 1 && others[0].tensor.shape() == main.shape()) {
    main = aten::concat({main, others[0].tensor}, -1);
    others.clear();
  }
  if (main.rank() == 0 || main.size(0) != input[0]) {
    refuse_module(network, fmt::format("the module gives {} for {}; keep the batch as the first "
                                       "axis of its output",
                                       format_shape(main.shape()), count_of(input[0], "sample")));
  }
  NetworkOutput output{with_channels_last(builder, main, input, setting.is_causal)};
  if (builder.is_training()) refuse_untrained_results(builder, network, others, output.value);
  const Ending ending = ending_of(builder.program(), output.value);
  output.logits = ending.op == "sigmoid" ? before_ending(builder, ending) : output.value;
  output.last_type = ending.op;
  if (!setting.scores_classes) return output;
  const ValueId logits = class_logits(builder, network, output, ending);
  return {logits, logits};
}

}  // namespace convoy
