// The primitives that compute: functions of single elements, reductions and products.
#include <cmath>
#include <set>

#include "tensor_parts.h"

namespace convoy::aten {
namespace {

Shape broadcast_extents(const std::vector<Shape>& shapes) {
  Shape all;
  for (const Shape& shape : shapes) {
    if (shape.size() > all.size()) all.insert(all.begin(), shape.size() - all.size(), 1);
    auto extent = all.end() - std::ssize(shape);
    for (const int64_t own : shape) {
      if (*extent != 1 && own != 1 && own != *extent) {
        throw InputError("cannot broadcast {}", join(transformed(shapes, format_shape), " and "));
      }
      if (own != 1) *extent = own;
      ++extent;
    }
  }
  return all;
}

std::optional<double> only_number(const Tensor& x) {
  if (!x.is_constant() || element_count(x.parts().held) != 1) return std::nullopt;
  return x.parts().numbers->front();
}

bool is_real(const Tensor& x) {
  return x.scalar() == Scalar::real;
}

Numbers mapped_numbers(const Op& op, const Tensors& operands, const Shape& held, bool is_exact) {
  constexpr size_t block = 4096;
  std::vector<Walk> walks = transformed(
      operands, [&](const Tensor& x) { return Walk(held, repeating_strides(x.parts().held)); });
  Numbers all = new_numbers(held);
  std::vector<Numbers> inputs(operands.size());
  for (size_t first = 0; first < all.size(); first += block) {
    for (size_t k = 0; k < inputs.size(); ++k) {
      inputs[k].resize(std::min(block, all.size() - first));
      const Numbers& numbers = *operands[k].parts().numbers;
      for (double& number : inputs[k]) number = numbers[walks[k].next()];
    }
    std::ranges::copy(ops::evaluate(op, inputs, is_exact), &all[first]);
  }
  return all;
}

/// The operand that the op gives unchanged, if its constants make it do so.
std::optional<Tensor> unchanged_operand(const std::string& op, const Tensors& x) {
  if (op == "where" && x.size() == 3 && only_number(x[0])) return x[only_number(x[0]) != 0 ? 1 : 2];
  if (x.size() != 2 || !is_among(op, {"add", "subtract", "multiply", "divide"})) return {};
  const double neutral = op == "add" || op == "subtract" ? 0 : 1;
  if (only_number(x[1]) == neutral) return x[0];
  if (only_number(x[0]) == neutral && (op == "add" || op == "multiply")) return x[1];
  return std::nullopt;
}

/// Whether PyTorch's autocast would hold the value in fp32: it comes from an input, a parameter or
/// a layer norm, and no product lies between.
bool is_wide_in_autocast(Builder& builder, ValueId value) {
  const Program& program = builder.program();
  constexpr size_t most_values = 200;
  std::set<ValueId> seen;
  for (ValueIds open{value}; !open.empty() && seen.size() < most_values;) {
    const ValueId next = open.back();
    open.pop_back();
    const TensorType& type = program.type(next);
    if (!seen.insert(next).second || type.elements() == 1) continue;
    const Node* node = program.producer(next);
    if (node == nullptr) {
      const Value& leaf = program.values()[next];
      const bool is_table =
          leaf.source == Value::Source::variable && !builder.variable(leaf.index).is_parameter();
      if (type.dtype == DType::f32 && !is_table) return true;
      continue;
    }
    const std::string op = node->op->name();
    if (is_among(op, {"add_in_fp32", "layer_norm", "group_norm", "load_images"})) return true;
    if (op.find("_norm") != std::string::npos) {
      open.push_back(node->inputs[0]);
    } else if (!node->op->traits().is_product && op != "add") {  // That one has no wide term.
      append(open, node->inputs);
    }
  }
  return false;
}

/// Mixed precision gives an op 16 bits as soon as one input has them. That must not round an
/// integer, a number beyond fp16's range, or what autocast keeps in fp32: powers and logarithms, a
/// residual stream, or the targets that a loss subtracts. A bias is no such stream.
OpPtr in_suitable_precision(const OpPtr& op, const Tensors& operands, Scalar result) {
  const auto is_huge = [](double number) {
    return std::isfinite(number) && std::abs(number) > 6e4;
  };
  const bool is_sum = is_among(op->name(), {"add", "subtract"}) && operands.size() == 2;
  const auto needs_fp32 = [&](const Tensor& x) {
    if (x.is_constant() ? std::ranges::any_of(*x.parts().numbers, is_huge)
                        : x.scalar() == Scalar::integer)
      return true;
    if (!is_sum || std::ssize(x.shape()) - std::ranges::count(x.parts().held, 1) < 2) return false;
    // A fixed table of positions starts a sequence's stream.
    if (x.is_constant()) return x.rank() == 3;
    return is_wide_in_autocast(*x.parts().builder, x.parts().source());
  };
  const bool is_wide = result != Scalar::real ||
                       is_among(op->name(), {"log", "pow", "reciprocal", "rsqrt", "softplus"});
  if (!is_wide && std::ranges::none_of(operands, needs_fp32)) return op;
  return op->name() == "add" && operands.size() == 2 ? ops::add_in_fp32() : ops::in_fp32(op);
}

Shape without_leading_ones(Shape shape) {
  while (shape.size() > 1 && shape[0] == 1) shape.erase(shape.begin());
  return shape;
}

/// The operands' values, which broadcast to `held` in `order`. It spares reshapes where it can,
/// since fusion looks for ops that follow each other.
ValueIds operand_values(Builder& builder, const Tensors& operands, const Shape& held,
                        const Order& order) {
  // One kernel broadcasts over at most five runs of axes.
  const bool expands = std::ssize(held) - std::ranges::count(held, 1) > 5;
  const auto is_whole = [&](const Tensor& x) { return expands || x.parts().held == held; };
  Shape whole = arranged(held, order);
  const Tensor& first = operands[0];
  if (std::ranges::all_of(operands, is_whole) && !first.is_constant() &&
      first.parts().held == held && is_same_layout(first.order(), order, held)) {
    whole = builder.type(first.parts().source()).shape;
  }
  return transformed(operands, [&](const Tensor& x) {
    if (is_whole(x)) return float_value(x, builder, order, held, whole);
    const Shape& own = x.parts().held;
    return float_value(x, builder, order, own, without_leading_ones(arranged(own, order)));
  });
}

Tensor mapped_in_program(OpPtr op, Tensors operands, const Shape& held, Scalar result) {
  Builder& builder = *builder_of(operands);
  const bool stops_gradient = op->traits().stops_gradient;
  op = in_suitable_precision(op, operands, result);
  for (size_t i = operands.size(); i-- > 0;) {
    if (const std::optional<double> number = only_number(operands[i])) {
      const Scalar scalar = result == Scalar::real ? result : operands[i].scalar();
      op = ops::with_scalar(op, i, program_number(*number, scalar));
      operands.erase(operands.begin() + static_cast<int64_t>(i));
    } else if (result != Scalar::real && !stops_gradient) {
      operands[i] = detach(operands[i]);
    }
  }
  const Order order = common_order(operands);
  return {builder, builder.apply(op, operand_values(builder, operands, held, order)), held, order,
          result};
}

Scalar promoted(const Tensor& a, const Tensor& b) {
  return std::max(a.scalar(), b.scalar());
}

Tensor reduced_numbers(Reduction reduction, const Tensor& x, const Shape& kept, Scalar scalar) {
  const bool is_sum = reduction == Reduction::sum || reduction == Reduction::mean;
  const Shape& held = x.parts().held;
  Shape own = held;
  double repeats = 1;
  double terms = 1;
  for (size_t i = 0; i < own.size(); ++i) {
    if (kept[i] == x.shape()[i]) continue;
    own[i] = 1;
    terms *= static_cast<double>(held[i]);
    if (held[i] == 1) repeats *= static_cast<double>(x.shape()[i]);
  }
  const double sign = reduction == Reduction::amin ? -1 : 1;
  Numbers totals = new_numbers(own);
  if (!is_sum) std::ranges::fill(totals, -sign * INFINITY);
  FoldingBudget::spend(element_count(held));
  Walk walk(held, repeating_strides(own));
  for (const double number : *x.parts().numbers) {
    double& total = totals[walk.next()];
    if (is_sum) total += number;
    if (!is_sum && (std::isnan(number) || sign * number > sign * total)) total = number;
  }
  for (double& total : totals) {
    if (is_sum) total = reduction == Reduction::sum ? total * repeats : total / terms;
  }
  return expand({own, std::move(totals), scalar}, kept);
}

OpPtr reduction_op(Reduction reduction, const AxisList& axes, size_t rank) {
  if (reduction == Reduction::sum) return ops::sum(axes);
  if (reduction == Reduction::amax) return ops::amax(axes);
  if (reduction == Reduction::amin) return ops::amin(axes);
  const bool is_pool =
      (rank == 4 && axes == AxisList{1, 2}) || (rank == 5 && axes == AxisList{1, 2, 3});
  return is_pool ? ops::global_average_pool() : ops::mean(axes);
}

Tensor reduced_in_program(Reduction reduction, const Tensor& x, const Shape& kept, Scalar scalar) {
  Builder& builder = *x.parts().builder;
  const Order order = x.order();
  AxisList axes;
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    if (kept[order[i]] != x.shape()[order[i]]) axes.push_back(i);
  }
  const ValueId y =
      builder.apply(reduction_op(reduction, axes, x.rank()), {x.value(builder, order)});
  return {builder, y, kept, order, scalar};
}

/// a[..., m, k] times b[..., k, n], which have one rank.
Tensor multiplied_numbers(const Tensor& a, const Tensor& b, const Shape& shape) {
  const int64_t depth = a.size(-1);
  Shape rows = a.parts().held;
  Shape columns = b.parts().held;
  Shape a_strides = repeating_strides(rows);
  Shape b_strides = repeating_strides(columns);
  rows.back() = columns.end()[-2] = 1;
  const auto a_step = static_cast<size_t>(std::exchange(a_strides.back(), 0));
  const auto b_step = static_cast<size_t>(std::exchange(b_strides.end()[-2], 0));
  const Shape held = broadcast_extents({rows, columns});
  Numbers totals = new_numbers(held);
  FoldingBudget::spend(checked_mul(std::ssize(totals), depth) / 8);
  Walk a_walk(held, a_strides);
  Walk b_walk(held, b_strides);
  for (double& total : totals) {
    const double* row = &(*a.parts().numbers)[a_walk.next()];
    const double* column = &(*b.parts().numbers)[b_walk.next()];
    for (int64_t k = 0; k < depth; ++k) total += row[k * a_step] * column[k * b_step];
  }
  return expand({held, std::move(totals), promoted(a, b)}, shape);
}

/// The value of a product's factor, and whether it lies transposed.
std::pair<ValueId, bool> factor_value(Builder& builder, const Tensor& x) {
  Order swapped = plain_order(x.rank());
  std::iter_swap(swapped.end() - 2, swapped.end() - 1);
  const bool is_transposed = !is_same_layout(x.order(), plain_order(x.rank()), x.shape()) &&
                             is_same_layout(x.order(), swapped, x.shape());
  return {is_transposed ? x.value(builder, swapped) : x.value(builder), is_transposed};
}

Tensor multiplied_matrices(const Tensor& a, const Tensor& b, bool in_fp32) {
  if (a.size(-1) != b.size(-2)) {
    throw InputError("cannot multiply {} by {}", format_shape(a.shape()), format_shape(b.shape()));
  }
  const auto batch = [](const Tensor& x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  Shape shape = broadcast_extents({batch(a), batch(b)});
  shape.insert(shape.end(), {a.size(-2), b.size(-1)});
  if (a.elements() == 0 || b.elements() == 0) return full(shape, 0, promoted(a, b));
  Builder* builder = builder_of({a, b});
  if (builder == nullptr) {
    return multiplied_numbers(with_rank(a, shape.size()), with_rank(b, shape.size()), shape);
  }
  if (promoted(a, b) != Scalar::real) {
    throw InputError("it multiplies matrices of integers; convert them to floats first");
  }
  const auto [left, transposes_a] = factor_value(*builder, a);
  const auto [right, transposes_b] = factor_value(*builder, b);
  // Positions or time steps times a table of frequencies give angles, which 16 bits cannot hold.
  const bool gives_angles = a.size(-1) == 1 && (a.is_constant() || b.is_constant());
  const OpPtr op = in_fp32 || gives_angles ? ops::matmul_in_fp32(transposes_a, transposes_b)
                                           : ops::matmul(transposes_a, transposes_b);
  return {*builder, builder->apply(op, {left, right}), shape, plain_order(shape.size())};
}

}  // namespace

Shape broadcast_shape(const Tensors& tensors) {
  return broadcast_extents(transformed(tensors, &Tensor::shape));
}

Tensor map(const OpPtr& op, const Tensors& operands, Scalar result) {
  const Shape shape = broadcast_shape(operands);
  if (element_count(shape) == 0) return full(shape, 0, result);
  const std::optional<Tensor> same = unchanged_operand(op->name(), operands);
  if (same && same->scalar() <= result) {
    return expand(to(tensor_of(derived_from(*same)), result), shape);
  }
  const Tensors alike = transformed(operands, [&](auto& x) { return with_rank(x, shape.size()); });
  const Shape held = broadcast_extents(transformed(alike, [](auto& x) { return x.parts().held; }));
  if (builder_of(alike) != nullptr)
    return expand(mapped_in_program(op, alike, held, result), shape);
  const bool is_exact = result != Scalar::real && std::ranges::none_of(alike, is_real);
  if (const auto y = mapped_diagonals(*op, alike, held, result, is_exact)) return expand(*y, shape);
  return expand({held, mapped_numbers(*op, alike, held, is_exact), result}, shape);
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  const Scalar scalar = promoted(a, b);
  return map(scalar == Scalar::boolean ? ops::maximum() : ops::add(), {a, b}, scalar);
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  return map(ops::subtract(), {a, b}, std::max(promoted(a, b), Scalar::integer));
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  return map(ops::multiply(), {a, b}, promoted(a, b));
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  return map(ops::divide(), {a, b});
}

Tensor compare(ops::Relation relation, const Tensor& a, const Tensor& b) {
  return map(ops::compare(relation), {a, b}, Scalar::boolean);
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return map(ops::where(), {to(condition, Scalar::boolean), a, b}, promoted(a, b));
}

Tensor to(const Tensor& x, Scalar scalar) {
  if (scalar == x.scalar()) return x;
  if (scalar == Scalar::boolean) return compare(ops::Relation::not_equal, x, {0, x.scalar()});
  if (x.scalar() == Scalar::real) return map(ops::trunc(), {x}, scalar);
  if (!x.is_constant() || x.scalar() == Scalar::boolean) return relabelled(x, scalar);
  if (x.parts().numbers.diagonals() != nullptr) return map(ops::trunc(), {x}, scalar);
  return expand({x.parts().held, numbers_in(x, x.parts().held), scalar}, x.shape());
}

Tensor detach(const Tensor& x) {
  return x.is_constant() || !is_real(x) ? x : map(ops::stop_gradient(), {x});
}

Tensor reduce(Reduction reduction, const Tensor& x, const AxisList& axes, bool keeps_axes) {
  std::vector<bool> is_reduced(x.rank(), axes.empty());
  for (const int64_t axis : x.rank() > 0 ? axes : AxisList{}) is_reduced[x.axis(axis)] = true;
  Shape kept;
  Shape shape;
  for (size_t i = 0; i < x.rank(); ++i) {
    kept.push_back(is_reduced[i] ? 1 : x.shape()[i]);
    if (keeps_axes || !is_reduced[i]) shape.push_back(kept.back());
  }
  Scalar scalar = reduction == Reduction::mean ? Scalar::real : x.scalar();
  if (reduction == Reduction::sum) scalar = std::max(scalar, Scalar::integer);
  if (x.elements() == 0) return full(shape, reduction == Reduction::mean ? NAN : 0, scalar);
  if (kept == x.shape()) return reshape(to(x, scalar), shape);
  return reshape(x.is_constant() ? reduced_numbers(reduction, x, kept, scalar)
                                 : reduced_in_program(reduction, x, kept, scalar),
                 shape);
}

Tensor matmul(const Tensor& a, const Tensor& b, bool in_fp32) {
  if (a.rank() == 0 || b.rank() == 0) throw InputError("a factor of a product has no axes");
  const Tensor y = multiplied_matrices(a.rank() == 1 ? with_rank(a, 2) : a,
                                       b.rank() == 1 ? reshape(b, {b.size(0), 1}) : b, in_fp32);
  Shape shape = y.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return reshape(y, shape);
}

}  // namespace convoy::aten
