#include "modes.h"

#include <cmath>

#include "tensor_parts.h"

namespace convoy::aten {
namespace {

constexpr const char* fix_by_saving =
    "save it with convoy.save_module(model, example_args, path), which stores both modes";

/// A number that the graph spells out, or else NaN.
double literal_number(const pt2::Node& node, std::string_view name, double fallback = NAN) {
  const pt2::Argument* argument = find_argument(node, name);
  if (argument == nullptr) return fallback;
  if (argument->kind == pt2::Argument::Kind::value) return NAN;
  return argument->kind == pt2::Argument::Kind::real ? argument->real
                                                     : static_cast<double>(argument->integer);
}

/// Finds stochastic depth: a draw of ones and zeros for each sample, which is divided by the share
/// of ones and multiplies a branch.
class DepthFinder {
 public:
  explicit DepthFinder(const FlatGraph& graph) : graph_(graph) {
    for (size_t i = 0; i < graph.steps.size(); ++i) {
      for (const std::string& value : values_read_by(node(i))) readers_[value].push_back(i);
      for (const std::string& value : values_made_by(node(i))) makers_[value] = i;
    }
  }

  /// The steps that make the mask, and the one that divides.
  struct Match {
    std::vector<size_t> mask;
    size_t division;
  };

  /// It knows bernoulli(keep), and the older floor(keep + rand()).
  std::optional<Match> match(size_t draw) const {
    if (!is_per_sample(draw)) return std::nullopt;
    std::vector<size_t> mask{draw};
    double keep = plain_op(node(draw)) == "bernoulli" ? literal_number(node(draw), "p") : NAN;
    if (node(draw).op == "rand") {
      const std::optional<size_t> sum = only_reader(draw, "add");
      const std::optional<size_t> floor = sum ? only_reader(*sum, "floor") : std::nullopt;
      if (!sum || !floor) return std::nullopt;
      keep = literal_number(node(*sum), "other");
      mask.insert(mask.end(), {*sum, *floor});
    }
    const std::optional<size_t> division = division_by(keep, mask.back());
    return division ? std::optional(Match{mask, *division}) : std::nullopt;
  }

 private:
  const pt2::Node& node(size_t step) const { return graph_.steps[step].node; }

  bool is_per_sample(size_t step) const {
    const std::vector<std::string> results = values_made_by(node(step));
    const pt2::TensorMeta* meta = results.size() == 1 ? graph_.meta(results[0]) : nullptr;
    return meta != nullptr && !meta->shape.empty() && element_count(meta->shape) == meta->shape[0];
  }

  std::optional<size_t> only_reader(size_t step, std::string_view op) const {
    const std::vector<std::string> results = values_made_by(node(step));
    const auto found = results.size() == 1 ? readers_.find(results[0]) : readers_.end();
    if (found == readers_.end() || found->second.size() != 1) return std::nullopt;
    const size_t reader = found->second[0];
    return plain_op(node(reader)) == op ? std::optional(reader) : std::nullopt;
  }

  /// Either the mask is divided, or the branch, or their product.
  std::optional<size_t> division_by(double keep, size_t mask) const {
    std::vector<std::optional<size_t>> choices{only_reader(mask, "div")};
    if (const std::optional<size_t> product = only_reader(mask, "mul")) {
      choices.push_back(only_reader(*product, "div"));
      for (const std::string& factor : values_read_by(node(*product))) {
        const auto maker = makers_.find(factor);
        if (maker != makers_.end() && only_reader(maker->second, "mul") == product) {
          choices.emplace_back(maker->second);
        }
      }
    }
    for (const std::optional<size_t>& step : choices) {
      if (step && plain_op(node(*step)) == "div" && literal_number(node(*step), "other") == keep &&
          find_argument(node(*step), "rounding_mode") == nullptr) {
        return step;
      }
    }
    return std::nullopt;
  }

  const FlatGraph& graph_;
  std::map<std::string, std::vector<size_t>> readers_;
  std::map<std::string, size_t> makers_;
};

std::vector<DepthFinder::Match> find_stochastic_depth(const FlatGraph& graph) {
  const DepthFinder finder(graph);
  std::vector<DepthFinder::Match> matches;
  for (size_t i = 0; i < graph.steps.size(); ++i) {
    if (const std::optional<DepthFinder::Match> match = finder.match(i)) matches.push_back(*match);
  }
  return matches;
}

void pass_first_argument(Step& step, const char* op) {
  replace_op(step, op, {{"self", value_argument(first_value(step.node))}});
}

void remove_stochastic_depth(FlatGraph& graph) {
  for (const DepthFinder::Match& match : find_stochastic_depth(graph)) {
    Step& draw = graph.steps[match.mask[0]];
    if (const pt2::Argument* size = find_argument(draw.node, "size")) {
      replace_op(draw, "zeros", {{"size", *size}});
    }
    pass_first_argument(graph.steps[match.mask.back()], ones_op);
    pass_first_argument(graph.steps[match.division], same_op);
  }
}

/// What a node's flag says: true for training, and false for evaluation.
std::optional<bool> mode_of(const pt2::Node& node) {
  if (contains(node.op, "no_training")) return false;
  if (literal_number(node, "dropout_p", 0) > 0) return true;
  // Without running statistics a norm does the same in both modes.
  if (contains(node.op, "_norm") && find_argument(node, "running_mean") == nullptr) return {};
  for (const char* flag : {"train", "training", "use_input_stats"}) {
    if (const pt2::Argument* argument = find_argument(node, flag)) return argument->integer != 0;
  }
  return node.op.starts_with("rrelu") ? std::optional(false) : std::nullopt;
}

/// A norm whose weight takes no gradient has been frozen on purpose.
bool is_frozen_norm(const pt2::Node& node, const pt2::Program& program) {
  const pt2::Argument* weight = find_argument(node, "weight");
  if (weight == nullptr || !contains(node.op, "_norm")) return false;
  const auto found = program.stored.find(weight->text);
  return found != program.stored.end() && !found->second.requires_grad;
}

/// In evaluation mode, stochastic depth leaves nothing but its module's name.
std::string idle_depth_module(const pt2::Program& program) {
  for (const std::string& path : program.modules) {
    const std::string name = path.substr(path.rfind('.') + 1);
    if (contains(name, "drop_path") || contains(name, "stochastic_depth") ||
        contains(name, "droppath") || contains(name, "drop_connect")) {
      return path;
    }
  }
  return "";
}

}  // namespace

void derive_evaluation(FlatGraph& graph, const pt2::Program& program, bool draws_in_evaluation) {
  remove_stochastic_depth(graph);
  for (Step& step : graph.steps) {
    step.is_view |= is_dropout(step.node) && !first_value(step.node).empty();
    const bool draws = step.row != nullptr && step.row->kind == Row::Kind::random;
    if (!draws || draws_in_evaluation || mode_of(step.node)) continue;
    throw InputError(
        "{} draws random numbers, and the file does not show what the module does instead in "
        "evaluation; {}",
        describe(step.node), fix_by_saving);
  }
  for (const std::string& input : written_inputs(graph, program)) {
    const pt2::StoredTensor& stored = program.stored.at(input);
    if (stored.role != pt2::StoredTensor::Role::buffer || !stored.is_persistent) continue;
    throw InputError(
        "forward() writes to the buffer '{}', and the file does not show what the module does "
        "instead in evaluation; {}",
        stored.name, fix_by_saving);
  }
}

std::string sign_of_evaluation_mode(const FlatGraph& graph, const pt2::Program& program) {
  if (!find_stochastic_depth(graph).empty()) return "";
  std::string sign;
  bool has_training_call = false;
  for (const Step& step : graph.steps) {
    const pt2::Node& node = step.node;
    const std::optional<bool> trains = mode_of(node);
    if (!trains) continue;
    // F.dropout() trains by default, in either mode.
    const bool is_function =
        contains(node.op, "dropout") && !contains(node.module_class, "Dropout");
    if (*trains && !is_function) return "";
    has_training_call |= *trains;
    if (!*trains && sign.empty() && !is_frozen_norm(node, program)) {
      sign = describe(node) + " does not train";
    }
  }
  if (!sign.empty() || has_training_call) return sign;
  const std::string idle = idle_depth_module(program);
  return idle.empty() ? "" : fmt::format("'{}' drops nothing", idle);
}

}  // namespace convoy::aten
