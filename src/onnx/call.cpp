#include "call.h"

#include "convoy/base/error.h"

namespace convoy::onnx {

Call::Call(Draft& its_draft, const Program& its_program, const convoy::Node& its_node,
           std::function<Tensor(ValueId)> tensor_of_value)
    : draft(its_draft),
      program(its_program),
      node(its_node),
      tensor_of_value_(std::move(tensor_of_value)) {
  for (const convoy::Attribute& each : node.op->attributes())
    attributes_.set(each.name, each.value);
}

Tensor Call::input(size_t i) {
  return tensor(input_value(i));
}

Tensors Call::inputs() {
  Tensors all;
  while (all.size() < input_count()) all.push_back(input(all.size()));
  return all;
}

ValueId Call::input_value(size_t i) {
  read_inputs_.insert(i);
  return node.inputs.at(i);
}

const Tree& Call::attribute(const std::string& name) {
  read_.insert(name);
  return attributes_.get(name);
}

int64_t Call::integer(const std::string& name, int64_t fallback) {
  return attributes_.has(name) ? integer(name) : fallback;
}

float Call::real(const std::string& name, float fallback) {
  return attributes_.has(name) ? real(name) : fallback;
}

bool Call::flag(const std::string& name) {
  return attributes_.has(name) && attribute(name).boolean();
}

Integers Call::integers(const std::string& name) {
  return transformed(attribute(name).items(), &Tree::integer);
}

void Call::ignore_attributes() {
  ignore(attributes_.keys());
}

void Call::require_all_read() const {
  for (const std::string& name : attributes_.keys()) {
    if (!read_.contains(name)) throw InputError("its option '{}' has no translation", name);
  }
  if (read_inputs_.size() < input_count()) {
    throw InputError("its form with {} inputs has no translation", input_count());
  }
}

}  // namespace convoy::onnx
