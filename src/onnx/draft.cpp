#include "draft.h"

#include <set>

#include "convoy/base/lists.h"
#include "convoy/base/text.h"

namespace convoy::onnx {

std::string Draft::take_name(const std::string& name) {
  std::string candidate = name;
  while (!names_.emplace(candidate, 0).second) {
    candidate = fmt::format("{}_{}", name, ++names_[name]);
  }
  return candidate;
}

std::string Draft::add(const std::string& op, Names inputs, Attributes attributes) {
  return add_with_outputs(1, op, std::move(inputs), std::move(attributes))[0];
}

Names Draft::add_with_outputs(size_t outputs, const std::string& op, Names inputs,
                              Attributes attributes) {
  Names names;
  while (names.size() < outputs) names.push_back(take_name(scope_ + op));
  for (const std::string& name : names) places_[name] = model.graph.nodes.size();
  model.graph.nodes.push_back({op, std::move(inputs), names, std::move(attributes)});
  return names;
}

std::string Draft::add_once(const std::string& op, const std::string& input, const Integers& list,
                            const Attributes& attributes) {
  const std::pair key{input, list};
  for (auto [entry, end] = added_once_.equal_range(key); entry != end; ++entry) {
    const Node& node = model.graph.nodes[entry->second];
    if (node.op == op && node.attributes == attributes) return node.outputs[0];
  }
  added_once_.emplace(key, model.graph.nodes.size());
  return add(op, list.empty() ? Names{input} : Names{input, integers(list)}, attributes);
}

std::optional<size_t> Draft::place_of(const std::string& name) const {
  const auto found = places_.find(name);
  return found != places_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<std::vector<float>> Draft::floats_in(const std::string& name) const {
  const auto tensor = std::ranges::find(model.initializers, name, &Initializer::name);
  if (tensor == model.initializers.end() || tensor->type != Type::f32) return std::nullopt;
  return elements_of<float>(*tensor);
}

std::string Draft::constant(Type type, Shape shape, std::string bytes) {
  model.initializers.push_back(
      {name_constant(), type, std::move(shape), [bytes = std::move(bytes)] { return bytes; }});
  return model.initializers.back().name;
}

std::string Draft::integers(const Integers& list) {
  return constant(Type::i64, {std::ssize(list)}, bytes_of(list));
}

std::string Draft::scalar(float value) {
  std::string name = fmt::format("/{}", value);
  if (names_.emplace(name, 0).second) {
    model.initializers.push_back(
        {name, Type::f32, {}, [value] { return bytes_of(std::vector{value}); }});
  }
  return name;
}

Model Draft::finish() && {
  std::set<std::string> needed;
  for (const Port& output : model.graph.outputs) needed.insert(output.name);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, is_needed);
  };
  std::vector<Node>& nodes = model.graph.nodes;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!is_dead(*node)) needed.insert(node->inputs.begin(), node->inputs.end());
  }
  std::erase_if(nodes, is_dead);
  std::erase_if(model.initializers, [&](const Initializer& each) { return !is_needed(each.name); });
  return std::move(model);
}

}  // namespace convoy::onnx
