#include "convoy/graph/program.h"

#include "convoy/base/error.h"

namespace convoy {

ValueId Program::add_value(Value value) {
  ensure(!value.type.shape.empty() && value.type.bytes() > 0, "a value has elements");
  values_.push_back(std::move(value));
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Program::feed(Feed feed, const TensorType& type) {
  return add_value({type, Value::Source::feed, static_cast<int32_t>(feed)});
}

ValueId Program::read(VariableId variable, const Shape& shape) {
  return add_value({{shape}, Value::Source::variable, variable});
}

ValueIds Program::apply_all(OpPtr op, const ValueIds& inputs) {
  TensorTypes input_types;
  for (const ValueId input : inputs) input_types.push_back(type(input));
  ValueIds outputs;
  for (const TensorType& output : op->output_types(input_types)) {
    outputs.push_back(
        add_value({output, Value::Source::node, static_cast<int32_t>(nodes_.size())}));
  }
  nodes_.push_back({std::move(op), inputs, outputs, layer_});
  return outputs;
}

void Program::contribute(VariableId variable, ValueId value) {
  ensure(values_.at(value).source == Value::Source::node, "a contribution is computed");
  for (const Contribution& other : contributions_) {
    ensure(other.variable != variable && other.value != value, "contributions are distinct");
  }
  contributions_.push_back({variable, value});
}

}  // namespace convoy
