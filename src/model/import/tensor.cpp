// Tensors, and the values that hold them in a program.
#include "convoy/base/input_limits.h"
#include "tensor_parts.h"

namespace convoy::aten {
namespace {

void check_extents(const Shape& shape) {
  if (std::ssize(shape) > input_limit::pt2_axes) {
    throw InputError("a tensor has {} axes, and the limit is {}", shape.size(),
                     input_limit::pt2_axes);
  }
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) throw InputError("the shape {} has a negative size", format_shape(shape));
    count = checked_mul(count, std::max<int64_t>(extent, 1));
  }
}

Tensor::Parts constant_parts(Shape shape, Numbers numbers, Scalar scalar) {
  check_extents(shape);
  if (element_count(shape) != std::ssize(numbers)) {
    throw InputError("{} values do not fill the shape {}", numbers.size(), format_shape(shape));
  }
  if (scalar == Scalar::real) {
    for (double& number : numbers) number = static_cast<float>(number);
  }
  Shape held = shape;
  drop_repetitions(numbers, held);
  const Order order = plain_order(shape.size());
  return {std::move(shape), std::move(held), scalar, order, HeldNumbers(std::move(numbers))};
}

ValueId in_value_shape(Builder& builder, ValueId value, const Shape& shape) {
  return builder.type(value).shape == shape ? value : builder.apply(ops::reshape(shape), {value});
}

/// Calls `make` only the first time that x is asked for in this form.
ValueId remembered(const Tensor& x, const Builder& builder, const char* form, const Order& order,
                   const Shape& extents, const Shape& as, const std::function<ValueId()>& make) {
  auto& values = x.parts().memo.values;
  const std::tuple key{&builder, std::string(form), order, extents, as};
  if (!values.contains(key)) values.emplace(key, make());
  return values.at(key);
}

/// A computed tensor's held elements in that order, and in any shape.
ValueId reordered_value(const Tensor& x, Builder& builder, const Order& order) {
  const Tensor::Parts& parts = x.parts();
  ensure(parts.builder == &builder, "a tensor stays in its program");
  if (is_same_layout(parts.order, order, parts.held)) return parts.source();
  return remembered(x, builder, "reordered", order, {}, {}, [&] {
    const AxisList moves =
        transformed(order, [&](int64_t axis) { return place_in(parts.order, axis); });
    const Shape own = arranged(parts.held, parts.order);
    return builder.apply(ops::permute(moves), {in_value_shape(builder, parts.source(), own)});
  });
}

}  // namespace

Order channels_last(size_t rank) {
  Order order = plain_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Shape arranged(const Shape& extents, const Order& order) {
  ensure(extents.size() == order.size(), "an order names each axis");
  if (extents.empty()) return {1};
  return transformed(order, [&](int64_t axis) { return extents.at(axis); });
}

bool is_same_layout(const Order& a, const Order& b, const Shape& extents) {
  const auto matters = [&](int64_t axis) { return extents.at(axis) != 1; };
  return filtered(a, matters) == filtered(b, matters);
}

Tensor::Tensor(double number, Scalar scalar) : Tensor(Shape{}, Numbers{number}, scalar) {}

Tensor::Tensor(Shape shape, std::vector<double> values, Scalar scalar)
    : Tensor(tensor_of(constant_parts(std::move(shape), std::move(values), scalar))) {}

Tensor::Tensor(Builder& builder, ValueId value, Shape shape, Order order, Scalar scalar) {
  check_extents(shape);
  const TensorType type = builder.type(value);
  if (type.elements() != element_count(shape) ||
      !std::ranges::is_permutation(order, plain_order(shape.size()))) {
    throw InputError("it gives a value of {}, which does not hold a tensor of {}",
                     format_shape(type.shape), format_shape(shape));
  }
  if (type.dtype == DType::i32 && scalar == Scalar::real) scalar = Scalar::integer;
  const Shape held = shape;
  parts_ = std::make_shared<const Parts>(Parts{
      std::move(shape), held, scalar, std::move(order), {}, &builder, [value] { return value; }});
}

const Shape& Tensor::shape() const {
  return parts_->shape;
}

int64_t Tensor::elements() const {
  return element_count(shape());
}

size_t Tensor::axis(int64_t axis) const {
  const int64_t count = std::ssize(shape());
  if (axis < -count || axis >= count) {
    throw InputError("a tensor of {} axes has no axis {}", count, axis);
  }
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

Scalar Tensor::scalar() const {
  return parts_->scalar;
}

bool Tensor::is_constant() const {
  return static_cast<bool>(parts_->numbers);
}

const std::vector<double>& Tensor::values() const {
  if (!is_constant()) {
    throw InputError("it needs a constant, but was given what depends on inputs, weights or noise");
  }
  if (parts_->held == shape()) return *parts_->numbers;
  std::optional<Numbers>& all = parts_->memo.all_numbers;
  if (!all) all = numbers_in(*this, shape());
  return *all;
}

Order Tensor::order() const {
  return parts_->order;
}

ValueId Tensor::value(Builder& builder, const Order& order) const {
  return float_value(*this, builder, order, shape());
}

ValueId Tensor::indices(Builder& builder) const {
  const ValueId stored = stored_value(*this, builder, plain_order(rank()), shape());
  if (builder.type(stored).dtype == DType::i32) return stored;
  return remembered(*this, builder, "indices", {}, {}, {},
                    [&] { return builder.apply(ops::to_int32(), {stored}); });
}

const std::string& Tensor::name() const {
  return parts_->name;
}

ValueId stored_value(const Tensor& x, Builder& builder, const Order& order, const Shape& extents,
                     Shape as) {
  if (x.elements() == 0) {
    throw InputError("its tensor of {} has no elements", format_shape(x.shape()));
  }
  if (as.empty()) as = arranged(extents, order);
  return remembered(x, builder, "stored", order, extents, as, [&] {
    const Shape& held = x.parts().held;
    const bool is_whole = held == extents || (x.is_constant() && element_count(held) == 1);
    const Shape first = is_whole ? as : arranged(held, order);
    const ValueId value = x.is_constant()
                              ? add_constant(builder, x, order, first)
                              : in_value_shape(builder, reordered_value(x, builder, order), first);
    if (is_whole) return value;
    return in_value_shape(builder, builder.apply(ops::expand(arranged(extents, order)), {value}),
                          as);
  });
}

ValueId float_value(const Tensor& x, Builder& builder, const Order& order, const Shape& extents,
                    const Shape& as) {
  const ValueId stored = stored_value(x, builder, order, extents, as);
  if (builder.type(stored).dtype != DType::i32) return stored;
  return remembered(x, builder, "floats", order, extents, as,
                    [&] { return builder.apply(ops::to_float(), {stored}); });
}

Tensor::Parts derived_from(const Tensor& x) {
  Tensor::Parts parts = x.parts();
  parts.name.clear();
  parts.steps.reset();
  return parts;
}

Tensor relabelled(const Tensor& x, Scalar scalar) {
  if (x.scalar() == scalar) return x;
  Tensor::Parts parts = derived_from(x);
  parts.scalar = scalar;
  return tensor_of(parts);
}

Tensor full(const Shape& shape, double value, Scalar scalar) {
  check_extents(shape);
  if (element_count(shape) == 0) return {shape, Numbers{}, scalar};
  Tensor::Parts parts = constant_parts(Shape(shape.size(), 1), {value}, scalar);
  parts.shape = shape;
  return tensor_of(parts);
}

Tensor with_rank(const Tensor& x, size_t rank) {
  Shape shape = x.shape();
  if (rank > shape.size()) shape.insert(shape.begin(), rank - shape.size(), 1);
  return reshape(x, shape);
}

Builder* builder_of(const Tensors& tensors) {
  const auto found = std::ranges::find_if_not(tensors, &Tensor::is_constant);
  return found == tensors.end() ? nullptr : found->parts().builder;
}

Order common_order(const Tensors& tensors) {
  const size_t rank = tensors.at(0).rank();
  const auto copied = [&](const Order& order) {
    double elements = 0;
    for (const Tensor& x : tensors) {
      if (x.is_constant() || is_same_layout(x.order(), order, x.parts().held)) continue;
      elements += static_cast<double>(element_count(x.parts().held));
    }
    return elements;
  };
  // The first wins a tie. Images go on to convolutions, so they prefer to be channels-last.
  std::vector<Order> choices;
  for (const Tensor& x : tensors) {
    if (x.is_constant() || is_among(x.order(), choices)) continue;
    const bool is_image = rank > 3 && x.order() == channels_last(rank);
    choices.insert(is_image ? choices.begin() : choices.end(), x.order());
  }
  choices.push_back(plain_order(rank));
  return *std::ranges::min_element(choices, {}, copied);
}

}  // namespace convoy::aten
