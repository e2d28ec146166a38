#include "composed.h"

#include <cmath>
#include <numeric>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/kernels/sorting.h"
#include "convoy/ops/positions.h"

namespace convoy::aten {
namespace {

/// Applies an op that keeps the shape and works along one axis, in the order that x already has.
Tensor along_axis(Builder& builder, OpPtr (*make_op)(int64_t), const Tensor& x, int64_t axis) {
  if (x.rank() == 0) return reshape(along_axis(builder, make_op, flatten(x), axis), {});
  const Order order = x.order();
  const int64_t place =
      std::ranges::find(order, static_cast<int64_t>(x.axis(axis))) - order.begin();
  return {builder, builder.apply(make_op(place), {x.value(builder, order)}), x.shape(), order};
}

Tensor sorted_positions_of_constant(const Tensor& x, bool descends) {
  const int64_t length = x.size(-1);
  std::vector<double> positions(x.elements());
  for (int64_t first = 0; first < x.elements(); first += length) {
    const double* values = &x.values()[first];
    const auto row = std::span(positions).subspan(first, length);
    std::iota(row.begin(), row.end(), 0);
    std::ranges::sort(row, [&](double a, double b) {
      const auto i = static_cast<int64_t>(a);
      const auto j = static_cast<int64_t>(b);
      return kernels::sorts_before(values[i], i, values[j], j, descends);
    });
  }
  return {x.shape(), std::move(positions), Scalar::integer};
}

}  // namespace

int64_t positive_integer(const Call& call, std::string_view name, std::optional<int64_t> fallback) {
  const int64_t number = call.integer(name, fallback);
  if (number < 1) throw InputError("{} is {}, but must be at least 1", name, number);
  return number;
}

Rows with_aliases(Rows rows, const std::vector<std::pair<std::string, std::string>>& aliases) {
  for (const auto& [alias, op] : aliases) {
    const auto row = std::ranges::find(rows, op, &Row::op);
    ensure(row != rows.end(), "an alias names a row");
    rows.push_back({alias, row->apply, row->kind});
  }
  return rows;
}

Tensor whole(int64_t number) {
  return {static_cast<double>(number), Scalar::integer};
}

Tensor iota(int64_t count) {
  // Programs count in floats, which hold every whole number up to here.
  constexpr int64_t most = 1 << 24;
  if (count < 0 || count > most) {
    throw InputError("it counts {} positions, but convoy counts from 0 to {}", count, most);
  }
  std::vector<double> values(count);
  std::iota(values.begin(), values.end(), 0);
  return {Shape{count}, std::move(values), Scalar::integer};
}

Tensor positions_along(const Tensor& x, int64_t axis) {
  Shape shape(x.rank(), 1);
  shape[x.axis(axis)] = x.size(axis);
  return reshape(iota(x.size(axis)), shape);
}

Tensors nonzero(const Tensor& mask) {
  if (!mask.is_constant()) {
    throw InputError(
        "indexing by a mask gives a shape that depends on the data; use torch.where, or multiply "
        "by the mask and divide the sum by the mask's");
  }
  return transformed(plain_order(mask.rank()), [&](int64_t along) {
    const Tensor all = expand(positions_along(mask, along), mask.shape());
    std::vector<double> kept;
    for (int64_t i = 0; i < mask.elements(); ++i) {
      if (mask.values()[i] != 0) kept.push_back(all.values()[i]);
    }
    return Tensor({std::ssize(kept)}, kept, Scalar::integer);
  });
}

Tensor unsqueeze(const Tensor& x, int64_t axis) {
  Shape shape = x.shape();
  const int64_t place = axis < 0 ? axis + std::ssize(shape) + 1 : axis;
  if (place < 0 || place > std::ssize(shape)) {
    throw InputError("a tensor of {} axes cannot get an axis {}", x.rank(), axis);
  }
  shape.insert(shape.begin() + place, 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const AxisList& axes) {
  if (x.rank() == 0) return x;
  const auto dropped = transformed(axes, [&](int64_t axis) { return x.axis(axis); });
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != 1 || !is_among(axis, dropped)) shape.push_back(x.shape()[axis]);
  }
  return reshape(x, shape);
}

Tensor flatten(const Tensor& x, int64_t first, int64_t last) {
  if (x.rank() == 0) return reshape(x, {1});
  if (x.axis(first) > x.axis(last)) throw InputError("axis {} comes after axis {}", first, last);
  Shape shape = x.shape();
  const auto begin = shape.begin() + static_cast<int64_t>(x.axis(first));
  const auto end = shape.begin() + static_cast<int64_t>(x.axis(last)) + 1;
  *begin = element_count({begin, end});
  shape.erase(begin + 1, end);
  return reshape(x, shape);
}

Tensor unflatten(const Tensor& x, int64_t axis, const Shape& extents) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + static_cast<int64_t>(x.axis(axis))), extents.begin(),
               extents.end());
  return reshape(x, shape);
}

Tensor transpose(const Tensor& x, int64_t a, int64_t b) {
  if (x.rank() == 0) return x;
  AxisList order = plain_order(x.rank());
  std::swap(order[x.axis(a)], order[x.axis(b)]);
  return permute(x, order);
}

Tensor move_axes(const Tensor& x, const AxisList& from, const AxisList& to) {
  if (from.size() != to.size()) throw InputError("each axis that moves needs one destination");
  constexpr int64_t vacant = -1;
  AxisList order(x.rank(), vacant);
  for (size_t i = 0; i < from.size(); ++i) {
    order[x.axis(to[i])] = static_cast<int64_t>(x.axis(from[i]));
  }
  for (const int64_t axis : plain_order(x.rank())) {
    if (is_among(axis, order)) continue;
    const auto place = std::ranges::find(order, vacant);
    if (place == order.end()) throw InputError("an axis cannot move to two places");
    *place = axis;
  }
  return permute(x, order);
}

Tensor select(const Tensor& x, int64_t axis, int64_t index) {
  const int64_t extent = x.size(axis);
  if (index < -extent || index >= extent) {
    throw InputError("index {} lies outside an axis of {}", index, extent);
  }
  const int64_t position = index < 0 ? index + extent : index;
  return squeeze(slice(x, axis, {position, position + 1}), {axis});
}

Range clipped(int64_t begin, int64_t end, int64_t extent) {
  const auto inside = [&](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + extent : i, 0, extent);
  };
  return {inside(begin), std::max(inside(begin), inside(end))};
}

Tensor diagonal(const Tensor& x, int64_t offset, int64_t a, int64_t b) {
  const int64_t rows = x.size(a);
  const int64_t columns = x.size(b);
  const int64_t row = -std::clamp<int64_t>(offset, -rows, 0);
  const int64_t column = std::clamp<int64_t>(offset, 0, columns);
  const int64_t length = std::min(rows - row, columns - column);
  const Tensor flat = flatten(move_axes(x, {a, b}, {-2, -1}), -2);
  if (length == 0) return slice(flat, -1, {});
  const int64_t first = row * columns + column;
  return slice(flat, -1, {first, first + (length - 1) * (columns + 1) + 1}, columns + 1);
}

Tensor widened(const Tensor& x) {
  return x.is_constant() ? x : map(ops::scale(1), {x}, x.scalar());
}

Tensor gap_between(const Tensor& a, const Tensor& b) {
  return map(ops::weighted_sum(1, -1), {a, b});
}

Tensor scaled(const Tensor& x, double factor) {
  if (factor == 1) return x;
  return x * Tensor(factor, factor == std::floor(factor) ? Scalar::integer : Scalar::real);
}

Tensor operator-(const Tensor& x) {
  return map(ops::negate(), {x}, x.scalar());
}

Tensor operator<(const Tensor& a, const Tensor& b) {
  return compare(ops::Relation::less, a, b);
}

Tensor operator<=(const Tensor& a, const Tensor& b) {
  return compare(ops::Relation::less_equal, a, b);
}

Tensor operator>(const Tensor& a, const Tensor& b) {
  return compare(ops::Relation::greater, a, b);
}

Tensor operator>=(const Tensor& a, const Tensor& b) {
  return compare(ops::Relation::greater_equal, a, b);
}

Tensor equal(const Tensor& a, const Tensor& b) {
  return compare(ops::Relation::equal, a, b);
}

Tensor not_equal(const Tensor& a, const Tensor& b) {
  return compare(ops::Relation::not_equal, a, b);
}

Tensor both(const Tensor& a, const Tensor& b) {
  return map(ops::multiply(), {a, b}, Scalar::boolean);
}

Tensor either(const Tensor& a, const Tensor& b) {
  return map(ops::maximum(), {a, b}, Scalar::boolean);
}

Tensor is_nan(const Tensor& x) {
  return not_equal(x, x);
}

Tensor abs(const Tensor& x) {
  return map(ops::abs(), {x}, x.scalar());
}

Tensor floor(const Tensor& x) {
  return map(ops::floor(), {x}, x.scalar());
}

Tensor exp(const Tensor& x) {
  return map(ops::exp(), {x});
}

Tensor log(const Tensor& x) {
  return map(ops::in_fp32(ops::log()), {x});
}

Tensor softplus(const Tensor& x) {
  return map(ops::in_fp32(ops::softplus()), {x});
}

Tensor sqrt(const Tensor& x) {
  return map(ops::sqrt(), {x});
}

Tensor pow(const Tensor& x, double exponent) {
  return exponent == 1 ? x : map(ops::in_fp32(ops::pow(static_cast<float>(exponent))), {x});
}

Tensor clamp_min(const Tensor& x, double low) {
  return map(ops::clamp(static_cast<float>(low), INFINITY), {x});
}

Tensor stopped_at_zero(const Tensor& x) {
  return where(equal(x, 0), 0, x);
}

Tensor xlogy(const Tensor& a, const Tensor& b) {
  return widened(a) * log(where(both(equal(a, 0), b <= 0), 1, b));
}

Tensor logaddexp(const Tensor& a, const Tensor& b) {
  // Two equal infinities have no difference, and the tie must share the gradient evenly.
  const Tensor distance = where(equal(a, b), 0, abs(widened(a) - widened(b)));
  return widened(map(ops::maximum(), {a, b})) + softplus(-distance);
}

Tensor sum(const Tensor& x, const AxisList& axes, bool keeps_axes) {
  return reduce(Reduction::sum, x, axes, keeps_axes);
}

Tensor mean(const Tensor& x, const AxisList& axes, bool keeps_axes) {
  return reduce(Reduction::mean, x, axes, keeps_axes);
}

Tensor vector_norm(const Tensor& x, double order, const AxisList& axes, bool keeps_axes) {
  if (order == 0) return to(sum(not_equal(x, 0), axes, keeps_axes), Scalar::real);
  if (order == 1) return sum(abs(x), axes, keeps_axes);
  if (std::isinf(order)) {
    return reduce(order > 0 ? Reduction::amax : Reduction::amin, abs(x), axes, keeps_axes);
  }
  const Tensor powers = pow(order == 2 ? x : stopped_at_zero(abs(x)), order);
  return pow(stopped_at_zero(sum(powers, axes, keeps_axes)), 1 / order);
}

Tensor softmax(Builder& builder, const Tensor& x, int64_t axis) {
  if (x.is_constant()) return exp(log_softmax(builder, x, axis));
  return along_axis(builder, ops::softmax, x, axis);
}

Tensor log_softmax(Builder& builder, const Tensor& x, int64_t axis) {
  if (!x.is_constant()) return along_axis(builder, ops::log_softmax, x, axis);
  const Tensor shifted = x - reduce(Reduction::amax, x, {axis}, true);
  return shifted - log(sum(exp(shifted), {axis}, true));
}

Tensor argsort(Builder& builder, const Tensor& x, int64_t axis, bool descends) {
  const Tensor rows = move_axes(x, {axis}, {-1});
  if (rows.is_constant()) {
    return move_axes(sorted_positions_of_constant(rows, descends), {-1}, {axis});
  }
  const ValueId sorted = builder.apply(ops::argsort(descends), {rows.value(builder)});
  return move_axes({builder, sorted, rows.shape(), plain_order(x.rank()), Scalar::integer}, {-1},
                   {axis});
}

}  // namespace convoy::aten
