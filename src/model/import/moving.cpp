// The primitives that move elements.
#include <numeric>

#include "tensor_parts.h"

namespace convoy::aten {
namespace {

/// Makes the view, and adds the step to those that x is collecting, if it is.
Tensor viewed(const Tensor& x, const Tensor& view, const ViewStep& step) {
  if (!x.parts().steps) return view;
  std::vector<ViewStep> steps = *x.parts().steps;
  steps.push_back(step);
  Tensor::Parts parts = view.parts();
  parts.steps = std::move(steps);
  return tensor_of(parts);
}

Shape with_extent(Shape shape, size_t axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

int64_t place_of(const Order& order, size_t axis) {
  return place_in(order, static_cast<int64_t>(axis));
}

Shape with_inferred_extent(Shape shape, const Tensor& x) {
  const int64_t known = element_count(filtered(shape, [](int64_t extent) { return extent >= 0; }));
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end() && known > 0) *open = x.elements() / known;
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; }) ||
      element_count(shape) != x.elements()) {
    throw InputError("cannot reshape {} to {}", format_shape(x.shape()), format_shape(shape));
  }
  return shape;
}

/// Adds the axes that `order` lacks, whose places change no element's. A usual order is preferred,
/// and of the two the one that `model` has.
Order completed(Order order, const Shape& extents, const Order& model) {
  const size_t rank = extents.size();
  for (const int64_t axis : plain_order(rank)) {
    if (!is_among(axis, order)) order.insert(order.begin(), axis);
  }
  std::vector<Order> usual{plain_order(rank), channels_last(rank)};
  if (model != plain_order(model.size())) std::swap(usual[0], usual[1]);
  for (const Order& choice : usual) {
    if (is_same_layout(order, choice, extents)) return choice;
  }
  return order;
}

/// A computed tensor that holds `extents` in `order`, and repeats them to its shape.
Tensor::Parts held_as(const Tensor& x, const Order& order, const Shape& extents) {
  Tensor::Parts parts = derived_from(x);
  if (parts.held != extents || !is_same_layout(parts.order, order, extents)) {
    parts.source = [value = stored_value(x, *parts.builder, order, extents)] { return value; };
  }
  return parts;
}

/// Each group of axes stays where its innermost axis lies, so a reshape copies nothing unless it
/// merges axes that are apart or out of order.
Tensor reshaped(const Tensor& x, const Shape& shape) {
  if (x.elements() == 0) return full(shape, 0, x.scalar());
  const Tensor::Parts& old = x.parts();
  const auto repeats = [&](int64_t axis) { return old.held[axis] == 1; };
  std::vector<AxisGroup> groups = axis_groups(old.shape, shape);
  std::erase_if(groups, [&](const AxisGroup& g) { return std::ranges::all_of(g.from, repeats); });
  std::ranges::sort(groups, {}, [&](const AxisGroup& group) {
    return std::ranges::max(
        transformed(group.from, [&](int64_t axis) { return place_in(old.order, axis); }));
  });

  Shape before = old.held;
  Shape after(shape.size(), 1);
  Order from;
  Order to;
  for (const AxisGroup& group : groups) {
    for (const int64_t axis : group.from) before[axis] = old.shape[axis];
    for (const int64_t axis : group.to) after[axis] = shape[axis];
    append(from, group.from);
    append(to, group.to);
  }
  // A constant whose axes are split or merged may turn out to repeat itself.
  if (x.is_constant() && (from.size() != groups.size() || to.size() != groups.size())) {
    return expand({after, numbers_in(x, before), x.scalar()}, shape);
  }
  Tensor::Parts parts =
      x.is_constant() ? derived_from(x) : held_as(x, completed(from, before, old.order), before);
  parts.shape = full(shape, 0).shape();
  parts.held = after;
  parts.order = completed(to, after, old.order);
  return tensor_of(parts);
}

Tensor permuted(const Tensor& x, const AxisList& order) {
  Tensor::Parts parts = derived_from(x);
  parts.shape = arranged(x.shape(), order);
  parts.held = arranged(x.parts().held, order);
  if (x.is_constant()) {
    parts.numbers = HeldNumbers(strided_numbers(
        *parts.numbers, parts.held, arranged(repeating_strides(x.parts().held), order)));
  } else {
    for (int64_t& axis : parts.order) axis = place_in(order, axis);
  }
  return tensor_of(parts);
}

/// A value with some of x's elements, in x's order. It may be int32 even if x has become real.
Tensor moved_from(const Tensor& x, Builder& builder, ValueId value, const Shape& shape) {
  return relabelled({builder, value, shape, x.order()}, x.scalar());
}

Tensor sliced(const Tensor& x, size_t axis, Range part, int64_t step) {
  const int64_t count = part.empty() ? 0 : (part.size() - 1) / step + 1;
  const Shape shape = with_extent(x.shape(), axis, count);
  if (element_count(shape) == 0) return full(shape, 0, x.scalar());
  const Shape& held = x.parts().held;
  if (held[axis] == 1) {
    Tensor::Parts parts = derived_from(x);
    parts.shape = shape;
    return tensor_of(parts);
  }
  const Shape kept = with_extent(held, axis, count);
  if (count == 1) {
    part.end = part.begin + 1;
    step = 1;
  }
  if (x.is_constant()) {
    Shape strides = repeating_strides(held);
    const int64_t first = part.begin * strides[axis];
    strides[axis] *= step;
    return expand({kept, strided_numbers(*x.parts().numbers, kept, strides, first), x.scalar()},
                  shape);
  }
  Builder& builder = *x.parts().builder;
  const ValueId y = builder.apply(ops::slice(place_of(x.order(), axis), part, step),
                                  {stored_value(x, builder, x.order(), held)});
  return expand(moved_from(x, builder, y, kept), shape);
}

/// The extents that any of these tensors, which have one rank, holds.
Shape held_by_any(const Tensors& tensors) {
  Shape held = tensors.at(0).parts().held;
  for (const Tensor& x : tensors) {
    for (size_t i = 0; i < held.size(); ++i) held[i] = std::max(held[i], x.parts().held[i]);
  }
  return held;
}

Numbers joined_numbers(const Tensors& parts, size_t axis, const Shape& held) {
  Numbers all = new_numbers(held);
  const Shape strides = repeating_strides(held);
  int64_t first = 0;
  for (const Tensor& x : parts) {
    const Shape own = with_extent(held, axis, x.shape()[axis]);
    Walk walk(own, strides, first * strides[axis]);
    for (const double number : numbers_in(x, own)) all[walk.next()] = number;
    first += own[axis];
  }
  return all;
}

/// The indices, counted from the front.
Tensor from_the_front(const Tensor& indices, int64_t extent) {
  if (indices.scalar() != Scalar::integer) throw InputError("its indices must be integers");
  if (indices.is_constant()) {
    for (const double index : *indices.parts().numbers) {
      if (index >= static_cast<double>(-extent) && index < static_cast<double>(extent)) continue;
      throw InputError("the index {:.0f} lies outside an axis of {}", index, extent);
    }
  } else if (extent > 1 << 24) {
    throw InputError("it indexes an axis of {}, but computed indices are exact only up to 2^24",
                     extent);
  }
  return where(compare(ops::Relation::less, indices, {0, Scalar::integer}),
               indices + Tensor(static_cast<double>(extent), Scalar::integer), indices);
}

/// x's elements at constant `places` along an axis, where `places` has x's rank and broadcasts.
Tensor gathered_numbers(const Tensor& x, size_t axis, const Tensor& places, const Shape& shape) {
  const Shape held = with_extent(held_by_any({x, places}), axis, places.parts().held[axis]);
  const Shape strides = repeating_strides(x.parts().held);
  Numbers numbers = numbers_in(places, held);
  Walk walk(held, with_extent(strides, axis, 0));
  for (double& number : numbers) {
    const auto offset = static_cast<size_t>(static_cast<int64_t>(number) * strides[axis]);
    number = (*x.parts().numbers)[walk.next() + offset];
  }
  return expand({held, std::move(numbers), x.scalar()}, shape);
}

}  // namespace

std::vector<AxisGroup> axis_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int64_t taken = 1;
  int64_t given = 1;
  for (int64_t i = 0, k = 0; i < std::ssize(from) || k < std::ssize(to);) {
    if (i < std::ssize(from) && from[i] == 1) {
      ++i;
    } else if (k < std::ssize(to) && to[k] == 1) {
      ++k;
    } else if (taken <= given) {
      if (taken == given) groups.emplace_back();
      taken *= from[i];
      groups.back().from.push_back(i++);
    } else {
      given *= to[k];
      groups.back().to.push_back(k++);
    }
  }
  return groups;
}

Tensor reshape(const Tensor& x, Shape shape) {
  shape = with_inferred_extent(std::move(shape), x);
  if (shape == x.shape()) return x;
  return viewed(x, reshaped(x, shape),
                {[shape](const Tensor& whole) { return reshape(whole, shape); },
                 [](const Tensor& whole, const Tensor& y) { return reshape(y, whole.shape()); }});
}

Tensor permute(const Tensor& x, const AxisList& order) {
  const AxisList axes =
      transformed(order, [&](int64_t axis) { return static_cast<int64_t>(x.axis(axis)); });
  const Order plain = plain_order(x.rank());
  if (!std::ranges::is_permutation(axes, plain)) {
    throw InputError("a permutation must name each axis of {} once", format_shape(x.shape()));
  }
  if (axes == plain) return x;
  const AxisList back = transformed(plain, [&](int64_t axis) { return place_in(axes, axis); });
  return viewed(x, permuted(x, axes),
                {[axes](const Tensor& whole) { return permute(whole, axes); },
                 [back](const Tensor& /*whole*/, const Tensor& y) { return permute(y, back); }});
}

Tensor expand(const Tensor& x, const Shape& shape) {
  const auto suits = [](int64_t own, int64_t wanted) { return own == wanted || own == 1; };
  if (x.rank() > shape.size() ||
      !std::equal(x.shape().rbegin(), x.shape().rend(), shape.rbegin(), suits)) {
    throw InputError("cannot expand {} to {}", format_shape(x.shape()), format_shape(shape));
  }
  Tensor zeros = full(shape, 0, x.scalar());
  if (zeros.elements() == 0) return zeros;
  if (zeros.elements() == x.elements()) return reshape(x, shape);
  Tensor::Parts parts = derived_from(with_rank(x, shape.size()));
  parts.shape = shape;
  return tensor_of(parts);
}

Tensor slice(const Tensor& x, int64_t axis, Range part, int64_t step) {
  const int64_t extent = x.size(axis);
  if (part.empty()) part = {0, 0};
  if (part.begin < 0 || part.end > extent || step < 1) {
    throw InputError("cannot take {}:{}:{} of an axis of {}", part.begin, part.end, step, extent);
  }
  if (part.size() == extent && step == 1) return x;
  return viewed(x, sliced(x, x.axis(axis), part, step),
                {[=](const Tensor& whole) { return slice(whole, axis, part, step); },
                 [=](const Tensor& whole, const Tensor& y) {
                   return with_slice(whole, y, axis, part, step);
                 }});
}

Tensor pad(const Tensor& x, int64_t axis, int64_t before, int64_t after) {
  if (before == 0 && after == 0) return x;
  const size_t at = x.axis(axis);
  const auto zeros = [&](int64_t count) {
    return full(with_extent(x.shape(), at, count), 0, x.scalar());
  };
  const Tensors parts{zeros(before), x, zeros(after)};
  if (x.is_constant()) return concat(parts, axis);
  Builder& builder = *x.parts().builder;
  const Range place{before, checked_add(before, x.size(axis))};
  const Shape shape = with_extent(x.shape(), at, checked_add(place.end, after));
  const ValueId y = builder.apply(ops::pad(place_of(x.order(), at), place, shape[at]),
                                  {x.value(builder, x.order())});
  return {builder, y, shape, x.order(), x.scalar()};
}

Tensor concat(const Tensors& parts, int64_t axis) {
  if (parts.empty()) throw InputError("it has nothing to join");
  const Scalar scalar = std::ranges::max(transformed(parts, &Tensor::scalar));
  // PyTorch passes over vectors without elements, whatever the others' shape.
  const Tensors shaped = filtered(parts, [](const Tensor& x) { return x.shape() != Shape{0}; });
  if (shaped.empty()) return full({0}, 0, scalar);
  const size_t at = shaped[0].axis(axis);
  Shape shape = with_extent(shaped[0].shape(), at, 0);
  for (const Tensor& x : shaped) {
    if (x.rank() != shape.size() || with_extent(x.shape(), at, shape[at]) != shape) {
      throw InputError("cannot join {} and {} along axis {}", format_shape(shaped[0].shape()),
                       format_shape(x.shape()), axis);
    }
    shape[at] = checked_add(shape[at], x.shape()[at]);
  }
  const Tensors filled = filtered(shaped, [](const Tensor& x) { return x.elements() > 0; });
  if (filled.empty()) return full(shape, 0, scalar);
  if (filled.size() == 1) return to(filled[0], scalar);

  const Shape held = with_extent(held_by_any(filled), at, shape[at]);
  Builder* builder = builder_of(filled);
  if (builder == nullptr) return expand({held, joined_numbers(filled, at, held), scalar}, shape);
  const Order order = common_order(filled);
  const ValueIds values = transformed(filled, [&](const Tensor& x) {
    return float_value(x, *builder, order, with_extent(held, at, x.shape()[at]));
  });
  const int64_t place = place_of(order, at);
  const ValueId y =
      builder->apply(ops::concat(place + 1 == std::ssize(order) ? -1 : place), values);
  return expand({*builder, y, held, order, scalar}, shape);
}

Tensor index_select(const Tensor& x, int64_t axis, const Tensor& indices) {
  const size_t at = x.axis(axis);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + static_cast<int64_t>(at)), indices.shape().begin(),
               indices.shape().end());
  if (element_count(shape) == 0) return full(shape, 0, x.scalar());
  if (x.elements() == 0) throw InputError("it indexes an axis without elements");
  const Tensor places = from_the_front(indices, x.size(axis));
  Builder* builder = builder_of({x, places});
  if (builder == nullptr) {
    // Only the indices that are held are looked up, so what repeats stays small.
    const Shape& own = places.parts().held;
    const Tensor row(with_extent(Shape(x.rank(), 1), at, element_count(own)),
                     numbers_in(places, own), Scalar::integer);
    Shape held = shape;
    std::ranges::copy(own, held.begin() + static_cast<int64_t>(at));
    const Shape flat = with_extent(x.shape(), at, row.elements());
    return expand(reshape(gathered_numbers(x, at, row, flat), held), shape);
  }
  const ValueId y = builder->apply(
      ops::index_select(place_of(x.order(), at)),
      {stored_value(x, *builder, x.order(), x.shape()), reshape(places, {-1}).indices(*builder)});
  const Shape flat = with_extent(x.shape(), at, places.elements());
  return reshape(moved_from(x, *builder, y, flat), shape);
}

Tensor gather(const Tensor& x, int64_t axis, const Tensor& indices) {
  if (x.rank() != indices.rank()) throw InputError("its indices need as many axes as its tensor");
  if (indices.elements() == 0) return full(indices.shape(), 0, x.scalar());
  const size_t at = x.axis(axis);
  Tensor source = x;
  for (const int64_t other : plain_order(x.rank())) {
    if (static_cast<size_t>(other) != at) source = slice(source, other, {0, indices.size(other)});
  }
  const Tensor places = from_the_front(indices, x.size(axis));
  Builder* builder = builder_of({source, places});
  if (builder == nullptr) return gathered_numbers(source, at, places, indices.shape());
  const ValueId y = builder->apply(ops::gather(static_cast<int64_t>(at)),
                                   {source.value(*builder), places.indices(*builder)});
  return {*builder, y, indices.shape(), plain_order(x.rank()), x.scalar()};
}

Tensor with_slice(const Tensor& whole, const Tensor& items, int64_t axis, Range part,
                  int64_t step) {
  const int64_t extent = whole.size(axis);
  const int64_t count = slice(whole, axis, part, step).size(axis);
  if (items.size(axis) != count) {
    throw InputError("it writes {} positions to a slice of {}", items.size(axis), count);
  }
  if (step == 1) {
    return concat(
        {slice(whole, axis, {0, part.begin}), items, slice(whole, axis, {part.end, extent})}, axis);
  }
  Numbers sources = new_numbers({extent});
  std::iota(sources.begin(), sources.end(), 0.0);
  for (int64_t i = 0; i < items.size(axis); ++i) {
    sources[part.begin + i * step] = static_cast<double>(extent + i);
  }
  return index_select(concat({whole, items}, axis), axis,
                      {{extent}, std::move(sources), Scalar::integer});
}

}  // namespace convoy::aten
