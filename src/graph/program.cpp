#include "convoy/graph/program.h"

#include <algorithm>
#include <utility>

#include "convoy/base/error.h"

namespace convoy {

ValueId Program::add_value(Value value) {
  ensure(!value.type.shape.empty() && value.type.bytes() > 0, "a value has elements");
  values_.push_back(std::move(value));
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Program::feed(std::string name, const TensorType& type) {
  const ValueId value = add_value({type, Value::Source::feed, static_cast<int32_t>(feeds_.size())});
  feeds_.push_back({std::move(name), value});
  return value;
}

ValueId Program::read(VariableId variable, const Shape& shape, int64_t first, DType dtype) {
  return add_value({{shape, dtype}, Value::Source::variable, variable, first});
}

TensorTypes Program::output_types(const Op& op, const ValueIds& inputs) const {
  return op.output_types(transformed(inputs, [&](ValueId input) { return type(input); }));
}

ValueIds Program::apply_all(OpPtr op, const ValueIds& inputs) {
  auto outputs = transformed(output_types(*op, inputs), [&](const TensorType& output) {
    return add_value({output, Value::Source::node, static_cast<int32_t>(nodes_.size())});
  });
  nodes_.push_back({std::move(op), inputs, outputs, layer_, is_backward_});
  return outputs;
}

std::vector<Node> Program::take_nodes() {
  for (Value& value : values_) {
    if (value.source == Value::Source::node) value.source = Value::Source::removed;
  }
  return std::exchange(nodes_, {});
}

void Program::append(Node node) {
  for (const ValueId output : node.outputs) {
    values_.at(output).source = Value::Source::node;
    values_[output].index = static_cast<int32_t>(nodes_.size());
  }
  nodes_.push_back(std::move(node));
}

const Node* Program::producer(ValueId value) const {
  const Value& made = values_.at(value);
  return made.source == Value::Source::node ? &nodes_.at(made.index) : nullptr;
}

bool Program::runs_on_host(const Node& node) const {
  return values_.at(node.outputs[0]).on_host && !node.op->traits().is_transfer;
}

void Program::contribute(VariableId variable, ValueId value, int64_t first, ValueId start) {
  ensure(values_.at(value).source == Value::Source::node, "a contribution is computed");
  for (const Contribution& other : contributions_) {
    ensure((other.variable != variable || other.first != first) && other.value != value,
           "contributions are distinct");
  }
  contributions_.push_back({variable, value, first, start});
}

std::vector<Contribution> Program::written_to_sums() const {
  std::vector<Contribution> all = contributions_;
  for (const Contribution& whole : contributions_) {
    if (whole.start != no_value) all.push_back({whole.variable, whole.start, whole.first});
  }
  return all;
}

void Program::output(std::string name, ValueId value) {
  ensure(values_.at(value).source != Value::Source::variable && output_type(name) == nullptr,
         "an output is temporary, and has a name of its own");
  outputs_.push_back({std::move(name), value});
}

void Program::carry(ValueId feed, ValueId next) {
  ensure(values_.at(feed).source == Value::Source::feed && type(feed) == type(next),
         "what is carried suits its feed");
  carries_.push_back({feed, next});
}

ValueIds Program::results() const {
  ValueIds values = transformed(outputs_, &Output::value);
  for (const Carry& carry : carries_) values.insert(values.end(), {carry.feed, carry.next});
  return values;
}

const TensorType* Program::output_type(std::string_view name) const {
  const auto found = std::ranges::find(outputs_, name, &Output::name);
  return found != outputs_.end() ? &type(found->value) : nullptr;
}

ValueId Program::find_feed(std::string_view name) const {
  const auto found = std::ranges::find(feeds_, name, &Feed::name);
  return found != feeds_.end() ? found->value : no_value;
}

}  // namespace convoy
