#include "op_trial.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/storage.h"

namespace convoy::selftest {

Operand OpTrial::operand(const Shape& shape, double low, double high) {
  Numbers numbers = draw(element_count(shape), low, high);
  operands_.push_back(constant({shape}, std::vector<float>(numbers.begin(), numbers.end())));
  return {operands_.back(), std::move(numbers)};
}

ValueId OpTrial::slot_info() {
  return constant({{sizeof trial_slot}, DType::u8}, std::vector{trial_slot});
}

Operand OpTrial::differentiate(ValueId y, ValueIds sources) {
  if (sources.empty()) sources = operands_;
  Operand dy = operand(Shape(program_.type(y).shape));
  const ValueIds found = convoy::differentiate(program_, y, dy.id, sources, ops::add());
  for (size_t i = 0; i < sources.size(); ++i) gradients_[sources[i]] = found[i];
  return dy;
}

void OpTrial::expect(std::string what, ValueId value, Numbers expected) {
  ensure(std::ssize(expected) == program_.type(value).elements(), "a reference fills its value");
  expected_.push_back({std::move(what), value, std::move(expected)});
}

void OpTrial::expect_gradient(std::string what, const Operand& operand, Numbers expected) {
  expect(std::move(what), gradients_.at(operand.id), std::move(expected));
}

void OpTrial::mix_precision() {
  const DType half_type = trial_.storage();
  for (const ValueId id : operands_) {
    TensorType& type = program_.value(id).type;
    if (type.shape.size() == 1) continue;  // a bias, say
    type.dtype = half_type;
    CommandList cast(nullptr, "round");
    std::byte* rounded = trial_.place_blank(type.bytes());
    ops::emit_cast(cast, inputs_[id], DType::f32, rounded, half_type, type.elements());
    trial_.emit(cast.commands().at(0));
    inputs_[id] = rounded;
  }
  for (Expected& expected : expected_) {
    expected.value = program_.apply(ops::scale(1), {expected.value});  // which only takes fp32
    program_.value(expected.value).type.dtype = DType::f32;
  }
  ops::mix_precision(program_, half_type);
}

void OpTrial::lower() {
  if (is_half(trial_.storage())) mix_precision();
  std::vector<std::byte*> addresses;
  addresses.reserve(program_.values().size());
  for (ValueId id = 0; id < std::ssize(program_.values()); ++id) {
    addresses.push_back(inputs_.contains(id) ? inputs_.at(id)
                                             : trial_.place_blank(program_.type(id).bytes()));
  }
  for (const Node& node : program_.nodes()) {
    const int64_t bytes = cost_of(program_, node, trial_.device()).workspace_bytes;
    Lowering lowering(program_, node, trial_.device(), addresses, trial_.workspace(bytes));
    node.op->lower(lowering);
    for (Command command : lowering.commands()) {
      command.label = node.op->name();
      trial_.emit(std::move(command));
    }
  }
  for (Expected& expected : expected_) {
    trial_.expect(std::move(expected.what), reinterpret_cast<float*>(addresses[expected.value]),
                  std::move(expected.numbers));
  }
}

}  // namespace convoy::selftest
