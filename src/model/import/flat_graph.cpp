#include "flat_graph.h"

#include "tensor_parts.h"

namespace convoy::aten {
namespace {

using pt2::Argument;

Shape strides_of(const pt2::TensorMeta& meta) {
  return meta.strides.size() == meta.shape.size() ? meta.strides : repeating_strides(meta.shape);
}

/// PyTorch's reshape copies unless the axes that it merges lie one within the other.
bool reshapes_in_place(const pt2::TensorMeta& from, const pt2::TensorMeta& to) {
  if (element_count(from.shape) != element_count(to.shape) || element_count(to.shape) == 0) {
    return false;
  }
  const Shape strides = strides_of(from);
  return std::ranges::all_of(axis_groups(from.shape, to.shape), [&](const AxisGroup& group) {
    const auto are_apart = [&](int64_t outer, int64_t inner) {
      return strides[outer] != checked_mul(strides[inner], from.shape[inner]);
    };
    return std::ranges::adjacent_find(group.from, are_apart) == group.from.end();
  });
}

bool has_same_strides(const pt2::TensorMeta& a, const pt2::TensorMeta& b) {
  if (a.shape != b.shape) return false;
  return std::ranges::all_of(plain_order(a.shape.size()), [&](int64_t axis) {
    return a.shape[axis] == 1 || strides_of(a)[axis] == strides_of(b)[axis];
  });
}

/// Some ops give a view or a copy, depending on how their argument lies in PyTorch's memory.
bool shares_memory(const FlatGraph& graph, const Step& step) {
  const pt2::Node& node = step.node;
  const std::vector<std::string> results = values_made_by(node);
  const pt2::TensorMeta* from = graph.meta(first_value(node));
  const pt2::TensorMeta* to = results.empty() ? nullptr : graph.meta(results[0]);
  if (from == nullptr || to == nullptr) return false;
  if (is_among(node.op, {"reshape", "reshape_as", "flatten", "ravel"})) {
    return reshapes_in_place(*from, *to);
  }
  if (is_among(node.op, {"contiguous", "to", "type_as"})) {
    const Argument* copies = find_argument(node, "copy");
    return from->dtype == to->dtype && has_same_strides(*from, *to) &&
           (copies == nullptr || copies->integer == 0);
  }
  if (is_dropout(node)) {
    const Argument* share = find_argument(node, "p");
    const Argument* trains = find_argument(node, "train");
    return (share != nullptr && share->kind == Argument::Kind::real && share->real == 0) ||
           (trains != nullptr && trains->integer == 0);
  }
  return step.row != nullptr && step.row->kind == Row::Kind::view;
}

class Flattener {
 public:
  FlatGraph run(const pt2::Program& program) {
    Names names;
    for (const std::string& input : program.graph.inputs) names[input] = input;
    add_graph(program.graph, names, "", false);
    flat_.outputs = program.outputs;
    return std::move(flat_);
  }

 private:
  /// From a graph's own names to those in the flat graph.
  using Names = std::map<std::string, std::string>;

  static void rename(Argument& argument, const Names& names, const std::string& prefix) {
    if (argument.kind == Argument::Kind::value) {
      const auto found = names.find(argument.text);
      argument.text = found != names.end() ? found->second : prefix + argument.text;
    }
    for (Argument& item : argument.items) rename(item, names, prefix);
  }

  void add_graph(const pt2::Graph& graph, const Names& inputs, const std::string& prefix,
                 bool is_without_gradient) {
    for (const auto& [name, meta] : graph.tensors) flat_.tensors.emplace(prefix + name, meta);
    for (pt2::Node node : graph.nodes) {
      for (pt2::NamedArgument& input : node.inputs) rename(input.value, inputs, prefix);
      for (Argument& output : node.outputs) rename(output, {}, prefix);
      if (!add_region(node, is_without_gradient)) add_step(std::move(node), is_without_gradient);
    }
  }

  /// op(..., out=y) becomes y.copy_(op(...)).
  void add_step_with_out(pt2::Node node, bool is_without_gradient) {
    const std::string result = node.outputs[0].text;
    const std::string own = result + "/computed";
    if (flat_.meta(result) != nullptr) flat_.tensors[own] = *flat_.meta(result);
    pt2::Node copy = node;
    copy.op = "copy_";
    copy.inputs = {{"self", *find_argument(node, "out")}, {"src", value_argument(own)}};
    std::erase_if(node.inputs, [](const pt2::NamedArgument& x) { return x.name == "out"; });
    node.outputs = {value_argument(own)};
    add_step(std::move(node), is_without_gradient);
    add_step(std::move(copy), is_without_gradient);
  }

  void add_step(pt2::Node node, bool is_without_gradient) {
    if (find_argument(node, "out") != nullptr && node.outputs.size() == 1) {
      return add_step_with_out(std::move(node), is_without_gradient);
    }
    Step step{std::move(node)};
    const std::string plain = plain_op(step.node);
    step.row = find_row(step.node.op);
    if (step.row == nullptr) step.row = find_row(plain);
    step.is_view = shares_memory(flat_, step);
    // An in-place view, such as unsqueeze_, changes no element, and the graph goes on with its
    // result.
    step.writes = plain != step.node.op && !step.is_view && plain != "requires_grad";
    step.is_without_gradient = is_without_gradient;
    // Several results that go to other tensors, as those of max(out=...) do, would be lost.
    if (step.node.outputs.size() > 1 &&
        (step.node.overload.ends_with("out") ||
         is_among(step.node.overload, {"dim_max", "dim_min", "values"}))) {
      step.node.op += " with out=";
      step.row = nullptr;
      step.writes = true;
    }
    flat_.steps.push_back(std::move(step));
  }

  /// Adds the body of a `with` statement. Autocast has no effect, since the job sets the precision.
  /// Returns false for any other node.
  bool add_region(const pt2::Node& node, bool is_without_gradient) {
    const bool sets_gradient = node.op == "higher_order.wrap_with_set_grad_enabled";
    if (!sets_gradient && node.op != "higher_order.wrap_with_autocast") return false;
    const auto body = std::ranges::find_if(node.inputs, [](auto& x) { return !!x.value.graph; });
    if (body == node.inputs.end()) return false;
    const pt2::Graph& graph = *body->value.graph;
    const bool stops_gradient = sets_gradient && node.inputs[0].value.integer == 0;
    if (node.inputs.end() - body - 1 != std::ssize(graph.inputs) ||
        (is_without_gradient && sets_gradient && !stops_gradient)) {
      return false;
    }
    Names names;
    auto given = body;
    for (const std::string& input : graph.inputs) names[input] = (++given)->value.text;
    const std::string prefix = fmt::format("{}/", ++regions_);
    const size_t first = flat_.steps.size();
    add_graph(graph, names, prefix, is_without_gradient || stops_gradient);

    Argument results{.kind = Argument::Kind::list, .items = graph.outputs};
    rename(results, names, prefix);
    add_results(node, values_in(results), stops_gradient ? made_since(first) : Made{});
    return true;
  }

  using Made = std::set<std::string>;

  /// The new tensors of these steps. A tensor from before that was only written to is not new, and
  /// keeps its gradient.
  Made made_since(size_t first) const {
    Made made;
    for (const Step& step : std::span(flat_.steps).subspan(first)) {
      if (step.writes && !made.contains(first_value(step.node))) continue;
      for (const std::string& value : values_made_by(step.node)) made.insert(value);
    }
    return made;
  }

  void add_results(const pt2::Node& call, const std::vector<std::string>& inner,
                   const Made& without_gradient) {
    const std::vector<std::string> outer = values_made_by(call);
    if (outer.size() > inner.size()) throw InputError("{} lacks results", describe(call));
    for (size_t i = 0; i < outer.size(); ++i) {
      const bool detaches = without_gradient.contains(inner[i]) && flat_.meta(outer[i]) != nullptr;
      Step step{{.outputs = {value_argument(outer[i])},
                 .module = call.module,
                 .module_class = call.module_class,
                 .source = call.source}};
      replace_op(step, detaches ? detach_op : same_op, {{"self", value_argument(inner[i])}});
      step.is_view = flat_.meta(outer[i]) != nullptr;
      flat_.steps.push_back(std::move(step));
    }
  }

  FlatGraph flat_;
  int64_t regions_ = 0;
};

bool has_effect(const Step& step, const pt2::Program& program) {
  const auto stored = program.stored.find(first_value(step.node));
  if (step.writes) return stored == program.stored.end() || !is_batch_counter(stored->second);
  if (step.row != nullptr && step.row->kind == Row::Kind::random) return true;
  // An unknown op without results can only be there for what it does to its arguments.
  const bool is_assertion = contains(step.node.op, "assert") || contains(step.node.op, "constrain");
  return step.node.op == "_assert_scalar" || find_argument(step.node, "running_mean") != nullptr ||
         (values_made_by(step.node).empty() && !is_assertion &&
          !step.node.op.starts_with("profiler."));
}

}  // namespace

const pt2::TensorMeta* FlatGraph::meta(const std::string& value) const {
  const auto found = tensors.find(value);
  return found == tensors.end() ? nullptr : &found->second;
}

FlatGraph flatten(const pt2::Program& program) {
  return Flattener().run(program);
}

void replace_op(Step& step, std::string op, std::vector<pt2::NamedArgument> inputs) {
  step.row = find_row(op);
  step.node.op = std::move(op);
  step.node.overload.clear();
  step.node.inputs = std::move(inputs);
  step.writes = step.is_view = false;
}

void end_with_module(FlatGraph& graph, const std::string& module) {
  std::set<std::string> modules;
  for (size_t i = graph.steps.size(); i-- > 0;) {
    const pt2::Node& node = graph.steps[i].node;
    const std::vector<std::string> results = values_made_by(node);
    modules.insert(node.module);
    if (results.empty() || graph.meta(results[0]) == nullptr) continue;
    if (!module.empty() && node.module != module && !node.module.starts_with(module + "."))
      continue;
    graph.outputs = {{"", results[0]}};
    graph.steps.resize(i + 1);
    return;
  }
  throw InputError("no module that computes anything is named '{}'; {}", module,
                   suggest(module, {modules.begin(), modules.end()}));
}

void drop_dead_steps(FlatGraph& graph, const pt2::Program& program) {
  std::set<std::string> needed;
  for (const pt2::Port& output : graph.outputs) needed.insert(output.value);
  for (const auto& [buffer, value] : program.mutations) needed.insert(value);
  const auto is_needed = [&](const std::string& value) { return needed.contains(value); };
  std::vector<Step> kept;
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    const bool writes_what_is_read = step->writes && is_needed(first_value(step->node));
    if (!has_effect(*step, program) && !writes_what_is_read &&
        std::ranges::none_of(values_made_by(step->node), is_needed)) {
      continue;
    }
    for (const std::string& value : values_read_by(step->node)) needed.insert(value);
    kept.push_back(std::move(*step));
  }
  std::ranges::reverse(kept);
  graph.steps = std::move(kept);
}

std::set<std::string> written_inputs(const FlatGraph& graph, const pt2::Program& program) {
  std::map<std::string, std::string> bases;
  for (const auto& [input, tensor] : program.stored) bases[input] = input;
  std::set<std::string> written;
  for (const Step& step : graph.steps) {
    const auto base = bases.find(first_value(step.node));
    if (base == bases.end() || !(step.writes || step.is_view)) continue;
    if (step.writes) written.insert(base->second);
    for (const std::string& value : values_made_by(step.node)) bases[value] = base->second;
  }
  for (const auto& [input, tensor] : program.stored) {
    const bool is_norms = is_batch_counter(tensor) || tensor.name.ends_with("running_mean") ||
                          tensor.name.ends_with("running_var");
    if (program.mutations.contains(tensor.name) && !is_norms) written.insert(input);
  }
  return written;
}

bool is_dropout(const pt2::Node& node) {
  return is_among(node.op,
                  {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"});
}

bool is_batch_counter(const pt2::StoredTensor& tensor) {
  return tensor.name.ends_with("num_batches_tracked");
}

const Argument* find_argument(const pt2::Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.inputs, name, &pt2::NamedArgument::name);
  const bool is_given = found != node.inputs.end() && found->value.kind != Argument::Kind::none;
  return is_given ? &found->value : nullptr;
}

std::vector<std::string> values_in(const Argument& argument) {
  if (argument.kind == Argument::Kind::value) return {argument.text};
  std::vector<std::string> values;
  for (const Argument& item : argument.items) append(values, values_in(item));
  return values;
}

std::vector<std::string> values_read_by(const pt2::Node& node) {
  std::vector<std::string> values;
  for (const pt2::NamedArgument& input : node.inputs) append(values, values_in(input.value));
  return values;
}

std::vector<std::string> values_made_by(const pt2::Node& node) {
  std::vector<std::string> values;
  for (const Argument& output : node.outputs) append(values, values_in(output));
  return values;
}

std::string first_value(const pt2::Node& node) {
  const bool has_one = !node.inputs.empty() && node.inputs[0].value.kind == Argument::Kind::value;
  return has_one ? node.inputs[0].value.text : "";
}

std::string plain_op(const pt2::Node& node) {
  const std::string& op = node.op;
  if (is_among(op, {"__iand__", "__ior__", "__ixor__", "__ilshift__", "__irshift__"})) {
    return "__" + op.substr(3);
  }
  const bool is_in_place =
      op.ends_with('_') && !op.ends_with("__") && !op.starts_with("_operator.");
  return is_in_place ? op.substr(0, op.size() - 1) : op;
}

std::string describe(const pt2::Node& node) {
  return node.op + (node.module.empty() ? "" : fmt::format(" in '{}'", node.module)) +
         (node.source.empty() ? "" : fmt::format(" ({})", node.source));
}

Argument value_argument(std::string name) {
  return {.kind = Argument::Kind::value, .text = std::move(name)};
}

Argument integer_argument(int64_t number) {
  return {.kind = Argument::Kind::integer, .integer = number};
}

Argument integers_argument(const Shape& numbers) {
  return {.kind = Argument::Kind::list, .items = transformed(numbers, integer_argument)};
}

}  // namespace convoy::aten
