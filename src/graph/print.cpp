#include "convoy/graph/print.h"

#include <array>
#include <set>

#include "convoy/base/error.h"

namespace convoy {
namespace {

Tree describe_tensor(const std::string& name, const TensorType& type, bool on_host) {
  return Tree::table({{"name", name},
                      {"dtype", name_of(type.dtype)},
                      {"shape", Tree::list_of(type.shape)},
                      {"residence", on_host ? "host" : "device"}});
}

Tree describe_variable(const Variable& variable) {
  constexpr std::array roles{"parameter", "statistic", "average", "state", "constant", "metric"};
  Tree entry =
      describe_tensor(variable.name, {variable.shape, variable.dtype}, variable.is_on_host());
  if (variable.is_mapped()) entry.set("residence", "file");
  entry.set("role", roles.at(static_cast<size_t>(variable.role)));
  entry.set("layout", variable.layout == Variable::Layout::filter ? "filter" : "plain");
  return entry;
}

class ProgramDescriber {
 public:
  ProgramDescriber(const Program& program, const std::vector<Variable>& variables)
      : program_(program), variables_(variables), names_(program.values().size()) {}

  Tree describe() {
    Tree result = Tree::table();
    for (const char* key : {"feeds", "variables", "nodes", "contributions", "outputs", "carries"}) {
      result.set(key, Tree::list());
    }
    const auto add_pair = [&](const char* key, const std::string& name, ValueId value) {
      result.find(key)->push(Tree::table({{"name", name}, {"value", names_[value]}}));
    };
    for (const Feed& feed : program_.feeds())
      result.find("feeds")->push(define(feed.value, feed.name));
    for (const Node& node : program_.nodes()) result.find("nodes")->push(describe_node(node));
    for (const auto& [id, value, first, start] : program_.contributions()) {
      add_pair("contributions", name_part(id, first, program_.type(value)), value);
    }
    for (const Output& output : program_.outputs()) add_pair("outputs", output.name, output.value);
    for (const Carry& carry : program_.carries())
      add_pair("carries", names_[carry.feed], carry.next);
    for (const VariableId id : used_)
      result.find("variables")->push(describe_variable(variables_[id]));
    return result;
  }

 private:
  Tree define(ValueId id, const std::string& name) {
    names_[id] = fmt::format("%{}", name);
    return describe_tensor(names_[id], program_.type(id), program_.values()[id].on_host);
  }

  /// Names a variable or some of its rows, and notes that the program uses it.
  std::string name_part(VariableId id, int64_t first, const TensorType& type) {
    used_.insert(id);
    const Variable& variable = variables_.at(id);
    if (type.elements() == element_count(variable.shape)) return variable.name;
    const int64_t row = element_count(variable.shape) / variable.shape[0];
    return fmt::format("{}[{}:{}]", variable.name, first / row, (first + type.elements()) / row);
  }

  /// A read of a variable's rounded copy has the copy's type after its name.
  std::string name_input(ValueId id) {
    const Value& value = program_.values()[id];
    if (value.source != Value::Source::variable) return names_[id];
    std::string name = name_part(value.index, value.first, value.type);
    if (value.type.dtype == variables_[value.index].dtype) return name;
    return fmt::format("{}:{}", name, name_of(value.type.dtype));
  }

  Tree describe_node(const Node& node) {
    Tree attributes = Tree::table();
    for (Attribute& each : node.op->attributes()) attributes.add(each.name, std::move(each.value));
    const auto inputs = transformed(node.inputs, [&](ValueId id) { return name_input(id); });
    Tree outputs = Tree::list();
    for (const ValueId id : node.outputs) outputs.push(define(id, fmt::to_string(++results_)));
    return Tree::table({{"pass", node.is_backward ? "backward" : "forward"},
                        {"layer", node.layer},
                        {"op", node.op->name()},
                        {"attributes", attributes},
                        {"inputs", Tree::list_of(inputs)},
                        {"outputs", outputs}});
  }

  const Program& program_;
  const std::vector<Variable>& variables_;
  std::vector<std::string> names_;  // for each feed, and each result so far
  int64_t results_ = 0;
  std::set<VariableId> used_;
};

std::string format_constant(const Tree& value) {
  if (value.is(Tree::Kind::text)) return value.text();
  if (value.is(Tree::Kind::real)) return fmt::format("{:g}", value.real());
  if (!value.is(Tree::Kind::list)) return to_json(value);
  return fmt::format("[{}]", join(transformed(value.items(), format_constant), ","));
}

std::string format_tensor_type(const Tree& tensor) {
  const std::string& residence = tensor.at("residence").text();
  const char* where = residence == "host"   ? " on the host"
                      : residence == "file" ? " in its file"
                                            : "";
  return fmt::format("{}{}{}", tensor.at("dtype").text(), format_constant(tensor.at("shape")),
                     where);
}

/// "%2 = max_pool(%1, kernel=[2,2]) -> float32[8,4,4,3]".
std::string format_node(const Tree& node) {
  const std::vector<Tree>& outputs = node.at("outputs").items();
  const auto results = transformed(outputs, [](const Tree& one) { return one.at("name").text(); });
  std::vector<std::string> arguments = transformed(node.at("inputs").items(), &Tree::text);
  const Tree& attributes = node.at("attributes");
  for (const std::string& key : attributes.keys()) {
    arguments.push_back(fmt::format("{}={}", key, format_constant(attributes.at(key))));
  }
  return fmt::format("{} = {}({}) -> {}", join(results), node.at("op").text(), join(arguments),
                     join(transformed(outputs, format_tensor_type)));
}

std::string format_variable(const Tree& variable) {
  const bool is_filter = variable.at("layout").text() == "filter";
  return fmt::format("{}, {}{}", format_tensor_type(variable), variable.at("role").text(),
                     is_filter ? ", filter" : "");
}

/// A title, and a line for each entry: its `key`, and in a second column what `format` makes of it.
template <class Format>
std::string format_section(const char* title, const std::vector<Tree>& entries, const char* key,
                           const Format& format) {
  size_t width = 0;
  for (const Tree& entry : entries) width = std::max(width, entry.at(key).text().size());
  std::string text = entries.empty() ? "" : fmt::format("{}:\n", title);
  for (const Tree& entry : entries) {
    text += fmt::format("  {:{}}  {}\n", entry.at(key).text(), width, format(entry));
  }
  return text;
}

}  // namespace

Tree describe_program(const Program& program, const std::vector<Variable>& variables) {
  return ProgramDescriber(program, variables).describe();
}

Tree describe_programs(const Graph& graph) {
  Tree list = Tree::list();
  const auto add = [&](const std::string& name, const Program& program) {
    if (program.nodes().empty()) return;
    list.push(Tree::table({{"name", name}}));
    list.items().back().merge(describe_program(program, graph.variables));
  };
  for (const Phase& phase : graph.phases) {
    add(phase.name.empty() ? "train" : fmt::format("train {}", phase.name), phase.program);
  }
  add("eval", graph.eval);
  for (const EvalEnd& end : graph.eval_ends) {
    add(fmt::format("eval of the last {}", end.samples), end.program);
  }
  add("sample", graph.sample);
  add("prefill", graph.prefill);
  return list;
}

std::string format_program(const Tree& program) {
  std::string text =
      format_section("feeds", program.at("feeds").items(), "name", format_tensor_type);
  text += format_section("variables", program.at("variables").items(), "name", format_variable);
  for (const char* pass : {"forward", "backward"}) {
    const auto is_in_pass = [&](const Tree& node) { return node.at("pass").text() == pass; };
    text += format_section(pass, filtered(program.at("nodes").items(), is_in_pass), "layer",
                           format_node);
  }
  for (const char* key : {"contributions", "outputs", "carries"}) {
    text += format_section(key, program.at(key).items(), "name",
                           [](const Tree& entry) { return entry.at("value").text(); });
  }
  return text;
}

}  // namespace convoy
