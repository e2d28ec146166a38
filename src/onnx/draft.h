// A model in the making, whose values all get names of their own.
#pragma once

#include <cstring>
#include <map>
#include <optional>

#include "convoy/onnx/model.h"

namespace convoy::onnx {

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
std::vector<T> elements_of(const Initializer& tensor) {
  std::vector<T> values(element_count(tensor.shape));
  std::memcpy(values.data(), tensor.read().data(), tensor.bytes());
  return values;
}

/// What is added gets its name from the order of the calls, and never from a list's or a tensor's
/// content. So the models for two sizes of batch have the same names, and can be compared.
class Draft {
 public:
  /// The names of what follows start with "/SCOPE/".
  void begin(const std::string& scope) { scope_ = '/' + scope + '/'; }
  /// Returns `name`, with a number after it if it is taken.
  std::string take_name(const std::string& name);
  std::string name_constant() { return take_name(scope_ + "Constant"); }

  /// Appends a node, and returns its output.
  std::string add(const std::string& op, Names inputs, Attributes attributes = {});
  Names add_with_outputs(size_t outputs, const std::string& op, Names inputs,
                         Attributes attributes);
  /// Likewise, unless such a node is there already. `list` is its last input, unless it is empty.
  std::string add_once(const std::string& op, const std::string& input, const Integers& list,
                       const Attributes& attributes = {});
  /// Where the node that add() gave this name lies among the nodes.
  std::optional<size_t> place_of(const std::string& name) const;
  /// The elements, if it is an initializer of floats.
  std::optional<std::vector<float>> floats_in(const std::string& name) const;

  // These add initializers. Only scalars are shared between their users.
  std::string constant(Type type, Shape shape, std::string bytes);
  std::string integers(const Integers& list);
  std::string scalar(float value);

  /// Drops the nodes and initializers that no output needs.
  Model finish() &&;

  Model model;

 private:
  std::string scope_ = "/";
  std::map<std::string, int> names_;  ///< With the last number that was put after each.
  std::map<std::string, size_t> places_;
  std::multimap<std::pair<std::string, Integers>, size_t> added_once_;  ///< Places among the nodes.
};

}  // namespace convoy::onnx
