#include "tensor.h"

#include <numeric>
#include <optional>
#include <tuple>

namespace convoy::onnx {
namespace {

/// Axes of extent 1 may lie anywhere without moving an element.
Order without_unit_axes(const Order& order, const Shape& shape) {
  return filtered(order, [&](int64_t axis) { return shape[axis] > 1; });
}

std::string reshaped(Draft& draft, const std::string& name, const Shape& from, const Shape& to) {
  return from == to ? name : draft.add_once("Reshape", name, to);
}

/// The name of a value of the shape `held`, with x's elements in that order of axes.
std::string name_as(const Tensor& x, const Order& order, const Shape& held) {
  Draft& draft = *x.draft;
  if (without_unit_axes(order, x.shape) == without_unit_axes(x.order, x.shape)) {
    return reshaped(draft, x.name, x.held, held);
  }
  const std::string source = reshaped(draft, x.name, x.held, permuted(x.shape, x.order));
  const Integers places = transformed(order, [&](int64_t axis) { return x.place_of(axis); });
  const std::string moved = draft.add_once("Transpose", source, {}, {{"perm", places}});
  return reshaped(draft, moved, permuted(x.shape, order), held);
}

/// The order of `shape`'s axes in which x's elements already lie, if there is one. A reshape splits
/// and merges runs of axes, and each run must lie together and in its own order.
std::optional<Order> order_after_reshape(const Tensor& x, const Shape& shape) {
  const Order held = without_unit_axes(x.order, x.shape);
  const Order from = without_unit_axes(plain_order(x.rank()), x.shape);
  std::vector<std::pair<int64_t, int64_t>> places;  // of each new axis's run, with that axis
  size_t next = 0;
  int64_t run = -1;
  int64_t read = 1;
  int64_t written = 1;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (read == written && shape[axis] > 1) run = place_in(held, from[next]);
    const int64_t before = written;
    written *= shape[axis];
    for (; read < written; ++next) {
      const bool starts_run = read == before;
      if (!starts_run && place_in(held, from[next]) != place_in(held, from[next - 1]) + 1) {
        return std::nullopt;
      }
      read *= x.shape[from[next]];
    }
    places.emplace_back(run, axis);
  }
  std::ranges::sort(places);
  return transformed(places, [](const auto& place) { return place.second; });
}

Tensor with_rank(const Tensor& x, size_t rank) {
  Shape shape = x.shape;
  shape.insert(shape.begin(), rank - x.rank(), 1);
  return reshape(x, shape);
}

Shape broadcast(Shape a, const Shape& b) {
  if (b.size() > a.size()) a.insert(a.begin(), b.size() - a.size(), 1);
  for (int64_t i = 1; i <= std::ssize(b); ++i) a.end()[-i] = std::max(a.end()[-i], b.end()[-i]);
  return a;
}

/// x as an operand among tensors that are held in `order`. A bias stays a vector, since runtimes
/// recognise it only so.
std::string as_operand(const Tensor& x, const Order& order) {
  if (x.rank() == 0) return x.name;
  const Tensor widened = with_rank(x, order.size());
  Shape held = permuted(widened.shape, order);
  while (held.size() > x.rank() && held[0] == 1) held.erase(held.begin());
  return name_as(widened, order, held);
}

/// The operand with the most axes, whose order the others then take. Among equals it is the latest,
/// so that a residual stream takes the order that its branches work in.
const Tensor& leader_of(const Tensors& operands) {
  return *std::ranges::max_element(operands, {}, [](const Tensor& x) {
    return std::tuple{without_unit_axes(x.order, x.shape).size(), x.rank(),
                      x.draft->place_of(x.name)};
  });
}

Shape with_extent(const Tensor& x, int64_t axis, int64_t extent) {
  Shape shape = x.shape;
  shape[x.axis(axis)] = extent;
  return shape;
}

}  // namespace

Order channels_first(size_t rank) {
  Order order = plain_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

Integers permuted(const Integers& values, const Order& order) {
  return transformed(order, [&](int64_t i) { return values.at(i); });
}

int64_t Tensor::place_of(int64_t number) const {
  return place_in(order, axis(number));
}

std::string Tensor::in(const Order& wanted) const {
  return name_as(*this, wanted, permuted(shape, wanted));
}

Tensor Tensor::like(std::string result, const Shape& result_shape) const {
  return {draft, std::move(result), permuted(result_shape, order), result_shape, order, type};
}

Tensor tensor_of(Draft& draft, std::string name, const Shape& shape, Order order) {
  if (order.empty()) order = plain_order(shape.size());
  return {&draft, std::move(name), permuted(shape, order), shape, order};
}

Tensor scalar(Draft& draft, float value) {
  return tensor_of(draft, draft.scalar(value), {});
}

Tensor floats(Draft& draft, const Shape& shape, const std::vector<float>& values) {
  return tensor_of(draft, draft.constant(Type::f32, shape, bytes_of(values)), shape);
}

Tensor indices(Draft& draft, const Integers& values) {
  Tensor places = tensor_of(draft, draft.integers(values), {std::ssize(values)});
  places.type = Type::i64;
  return places;
}

Tensor full(Draft& draft, const Shape& shape, float value) {
  return tensor_of(draft, draft.add("Expand", {draft.scalar(value), draft.integers(shape)}), shape);
}

Tensor permute(const Tensor& x, const Integers& axes) {
  const Order sources = transformed(axes, [&](int64_t axis) { return x.axis(axis); });
  Tensor y = x;
  y.shape = permuted(x.shape, sources);
  y.order = transformed(x.order, [&](int64_t axis) { return place_in(sources, axis); });
  return y;
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  if (shape == x.shape) return x;
  if (const std::optional<Order> order = order_after_reshape(x, shape)) {
    return {x.draft, x.name, x.held, shape, *order, x.type};
  }
  return {x.draft, x.plain(), x.shape, shape, plain_order(shape.size()), x.type};
}

Tensor expand(const Tensor& x, const Shape& shape) {
  Tensor source = with_rank(x, shape.size());
  if (source.shape == shape) return source;
  Draft& draft = *x.draft;
  const Names inputs{source.in(source.order), draft.integers(permuted(shape, source.order))};
  return source.like(draft.add("Expand", inputs), shape);
}

Tensor slice(const Tensor& x, int64_t axis, Range part, int64_t step) {
  const Shape shape = with_extent(x, axis, ceil_div(part.size(), step));
  if (shape == x.shape) return x;
  Draft& draft = *x.draft;
  Names inputs{x.in(x.order), draft.integers({part.begin}), draft.integers({part.end}),
               draft.integers({x.place_of(axis)})};
  if (step != 1) inputs.push_back(draft.integers({step}));
  return x.like(draft.add("Slice", inputs), shape);
}

Tensor pad(const Tensor& x, int64_t axis, int64_t before, int64_t after, float value) {
  if (before == 0 && after == 0) return x;
  Draft& draft = *x.draft;
  Integers pads(2 * x.rank());
  pads[x.place_of(axis)] = before;
  pads[x.rank() + x.place_of(axis)] = after;
  Names inputs{x.in(x.order), draft.integers(pads)};
  if (value != 0) inputs.push_back(cast(scalar(draft, value), x.type).name);
  return x.like(draft.add("Pad", inputs), with_extent(x, axis, before + x.size(axis) + after));
}

Tensor concat(const Tensors& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  // Moving the others costs the least.
  const Tensor& largest =
      *std::ranges::max_element(parts, {}, [&](const Tensor& x) { return x.size(axis); });
  int64_t extent = 0;
  for (const Tensor& part : parts) extent += part.size(axis);
  const Names inputs = transformed(parts, [&](const Tensor& x) { return x.in(largest.order); });
  return largest.like(largest.draft->add("Concat", inputs, {{"axis", largest.place_of(axis)}}),
                      with_extent(largest, axis, extent));
}

Tensor take(const Tensor& x, int64_t axis, const Tensor& places) {
  const int64_t count = element_count(places.shape);
  const Names inputs{x.in(x.order), reshape(places, {count}).plain()};
  const Tensor taken = x.like(x.draft->add("Gather", inputs, {{"axis", x.place_of(axis)}}),
                              with_extent(x, axis, count));
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + x.axis(axis)), places.shape.begin(), places.shape.end());
  return reshape(taken, shape);
}

Tensor map(const std::string& op, const Tensors& operands, const Attributes& attributes) {
  Tensor y = leader_of(operands);
  if (std::ranges::count(operands, size_t{0}, &Tensor::rank) + 1 >= std::ssize(operands)) {
    y.name = y.draft->add(op, transformed(operands, &Tensor::name), attributes);
  } else {
    Shape shape;
    for (const Tensor& x : operands) shape = broadcast(shape, x.shape);
    y = with_rank(y, shape.size());
    const Names inputs =
        transformed(operands, [&](const Tensor& x) { return as_operand(x, y.order); });
    y = y.like(y.draft->add(op, inputs, attributes), shape);
  }
  const bool compares = is_among(op, {"Less", "LessOrEqual", "Equal", "IsNaN"});
  y.type = compares ? Type::boolean : operands.back().type;
  return y;
}

Tensor cast(const Tensor& x, Type type) {
  if (x.type == type) return x;
  Tensor y = x;
  y.name = x.draft->add_once("Cast", x.name, {}, {{"to", static_cast<int64_t>(type)}});
  y.type = type;
  return y;
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  return map("Add", {a, b});
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  return map("Sub", {a, b});
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  return map("Mul", {a, b});
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  return map("Div", {a, b});
}

Tensor operator+(const Tensor& a, float b) {
  return a + scalar(*a.draft, b);
}

Tensor operator*(const Tensor& a, float b) {
  return a * scalar(*a.draft, b);
}

Tensor along(const std::string& op, const Tensor& x, int64_t axis) {
  return x.like(x.draft->add(op, {x.in(x.order)}, {{"axis", x.place_of(axis)}}), x.shape);
}

Tensor reduce(const std::string& op, const Tensor& x, const Integers& axes) {
  Draft& draft = *x.draft;
  Integers places = transformed(axes, [&](int64_t axis) { return x.place_of(axis); });
  std::ranges::sort(places);
  Shape shape = x.shape;
  for (const int64_t axis : axes) shape[x.axis(axis)] = 1;
  const std::string source = x.in(x.order);
  if (op == "ReduceSum") return x.like(draft.add(op, {source, draft.integers(places)}), shape);
  // Runtimes keep their own layout of channels through a pool, but not through a reduction.
  if (op == "ReduceMean" && x.rank() > 3 && places.at(0) == 2 && places.size() + 2 == x.rank()) {
    return x.like(draft.add("GlobalAveragePool", {source}), shape);
  }
  return x.like(draft.add(op, {source}, {{"axes", places}}), shape);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  Shape shape =
      broadcast({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.insert(shape.end(), {a.size(-2), b.size(-1)});
  return tensor_of(*a.draft, a.draft->add("MatMul", {a.plain(), b.plain()}), shape);
}

Tensor transposed(const Tensor& x) {
  Order axes = plain_order(x.rank());
  std::swap(axes.end()[-1], axes.end()[-2]);
  return permute(x, axes);
}

}  // namespace convoy::onnx
