// Products of vectors, matrices and tensors.
#include <map>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "import/composed.h"

namespace convoy::aten {
namespace {

/// Names for axes. In einsum they are letters, and the axes of an ellipsis count back from -1.
using Labels = std::vector<int64_t>;
using Extents = std::map<int64_t, int64_t>;

/// A factor of a sum of products, with a label for each axis.
struct Factor {
  Tensor tensor;
  Labels labels;

  int64_t axis_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  /// Each group of labels becomes one axis. A label that the factor lacks has an extent of 1.
  Tensor arranged(const std::vector<Labels>& groups) const {
    AxisList order;
    Shape shape;
    for (const Labels& group : groups) {
      shape.push_back(1);
      for (const int64_t label : group) {
        if (!is_among(label, labels)) continue;
        order.push_back(axis_of(label));
        shape.back() *= tensor.size(order.back());
      }
    }
    return reshape(permute(tensor, order), shape);
  }
};

std::vector<Labels> one_axis_each(const Labels& labels) {
  return transformed(labels, [](int64_t label) { return Labels{label}; });
}

/// Drops the axes of extent 1, which broadcast, and takes the diagonal where a label repeats.
Factor with_distinct_labels(Factor factor) {
  for (int64_t axis = std::ssize(factor.labels) - 1; axis >= 0; --axis) {
    const int64_t first = factor.axis_of(factor.labels[axis]);
    if (factor.tensor.size(axis) == 1) {
      factor.tensor = squeeze(factor.tensor, {axis});
    } else if (first != axis) {
      factor.tensor = move_axes(diagonal(factor.tensor, 0, first, axis), {-1}, {first});
    } else {
      continue;
    }
    factor.labels.erase(factor.labels.begin() + axis);
  }
  return factor;
}

/// Sums over the axes whose labels are not needed.
Factor summed_down_to(const Factor& factor, const Labels& needed) {
  const auto is_needed = [&](int64_t label) { return is_among(label, needed); };
  const AxisList axes = transformed(filtered(factor.labels, std::not_fn(is_needed)),
                                    [&](int64_t label) { return factor.axis_of(label); });
  return {axes.empty() ? factor.tensor : sum(factor.tensor, axes),
          filtered(factor.labels, is_needed)};
}

/// The labels of the result, and of all factors but those two.
Labels needed_beside(const std::vector<Factor>& factors, size_t a, size_t b, Labels result) {
  for (size_t i = 0; i < factors.size(); ++i) {
    if (i != a && i != b) append(result, factors[i].labels);
  }
  return result;
}

/// Multiplies two factors, and sums over the labels that both have and that are not needed.
Factor contracted(const Factor& a, const Factor& b, const Labels& needed, const Extents& extents) {
  Labels batch;
  Labels inner;
  Labels rows;
  for (const int64_t label : a.labels) {
    (!is_among(label, b.labels) ? rows : is_among(label, needed) ? batch : inner).push_back(label);
  }
  const Labels columns =
      filtered(b.labels, [&](int64_t label) { return !is_among(label, a.labels); });
  Labels labels = batch;
  append(labels, rows);
  append(labels, columns);
  if (inner.empty()) {
    return {a.arranged(one_axis_each(labels)) * b.arranged(one_axis_each(labels)), labels};
  }
  std::vector<Labels> left = one_axis_each(batch);
  std::vector<Labels> right = left;
  left.insert(left.end(), {rows, inner});
  right.insert(right.end(), {inner, columns});
  const Shape shape = transformed(labels, [&](int64_t label) { return extents.at(label); });
  return {reshape(matmul(a.arranged(left), b.arranged(right)), shape), labels};
}

/// The factor whose product with the first has the fewest elements.
size_t cheapest_partner(const std::vector<Factor>& factors, const Labels& result,
                        const Extents& extents) {
  std::vector<double> sizes;
  for (size_t i = 1; i < factors.size(); ++i) {
    const Labels needed = needed_beside(factors, 0, i, result);
    double& size = sizes.emplace_back(1);
    for (const auto& [label, extent] : extents) {
      const bool is_had = is_among(label, factors[0].labels) || is_among(label, factors[i].labels);
      if (is_had && is_among(label, needed)) size *= static_cast<double>(extent);
    }
  }
  return 1 + (std::ranges::min_element(sizes) - sizes.begin());
}

/// Multiplies the factors, and sums over the labels that the result lacks.
Tensor sum_of_products(std::vector<Factor> factors, const Labels& result) {
  Extents extents;
  for (Factor& factor : factors) {
    if (factor.labels.size() != factor.tensor.rank()) {
      throw InputError("an operand of {} axes has {} subscripts", factor.tensor.rank(),
                       factor.labels.size());
    }
    factor = with_distinct_labels(factor);
    for (const int64_t label : factor.labels)
      extents[label] = factor.tensor.size(factor.axis_of(label));
  }
  for (size_t i = 0; i < factors.size(); ++i) {
    factors[i] = summed_down_to(factors[i], needed_beside(factors, i, i, result));
  }
  while (factors.size() > 1) {
    const size_t i = cheapest_partner(factors, result, extents);
    factors[0] = contracted(factors[0], factors[i], needed_beside(factors, 0, i, result), extents);
    factors.erase(factors.begin() + static_cast<int64_t>(i));
  }
  return factors.at(0).arranged(one_axis_each(result));
}

/// In `subscripts`, an ellipsis stands for so many axes.
Labels labels_in(const std::string& subscripts, int64_t ellipsis) {
  Labels labels;
  for (size_t i = 0; i < subscripts.size(); ++i) {
    if (subscripts[i] != '.') labels.push_back(static_cast<unsigned char>(subscripts[i]));
    if (i != subscripts.find('.')) continue;
    for (int64_t label = -ellipsis; label < 0; ++label) labels.push_back(label);
  }
  return labels;
}

/// Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
std::string implied_result(std::string operands) {
  std::ranges::sort(operands);
  std::string result = "...";
  for (const char letter : operands) {
    if (letter >= 'A' && std::ranges::count(operands, letter) == 1) result += letter;
  }
  return result;
}

Tensor einstein_sum(const Call& c) {
  constexpr size_t most_operands = 64;
  const Tensors tensors = c.tensors("tensors");
  std::string equation = c.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow);
  std::vector<Factor> factors;
  int64_t widest_ellipsis = 0;
  size_t start = 0;
  for (const Tensor& tensor : tensors) {
    if (start > operands.size() || factors.size() == most_operands) {
      throw InputError("the equation does not suit {} operands", tensors.size());
    }
    const std::string subscripts = operands.substr(start, operands.find(',', start) - start);
    const int64_t ellipsis = std::ssize(tensor.shape()) - std::ssize(labels_in(subscripts, 0));
    factors.push_back({tensor, labels_in(subscripts, ellipsis)});
    widest_ellipsis = std::max(widest_ellipsis, ellipsis);
    start += subscripts.size() + 1;
  }
  if (factors.empty()) throw InputError("it has no operand");
  const std::string result =
      arrow == std::string::npos ? implied_result(operands) : equation.substr(arrow + 2);
  return sum_of_products(factors, labels_in(result, widest_ellipsis));
}

Tensor tensor_dot(const Call& c, const AxisList& own_axes, const AxisList& other_axes) {
  if (own_axes.size() != other_axes.size()) throw InputError("the axes must come in pairs");
  const Factor a{c.tensor("self"), plain_order(c.tensor("self").rank())};
  Factor b{c.tensor("other"), plain_order(c.tensor("other").rank())};
  for (int64_t& label : b.labels) label += std::ssize(a.labels);
  for (size_t i = 0; i < own_axes.size(); ++i) {
    b.labels[b.tensor.axis(other_axes[i])] = a.labels[a.tensor.axis(own_axes[i])];
  }
  Labels all = a.labels;
  append(all, b.labels);
  return sum_of_products(
      {a, b}, filtered(all, [&](int64_t label) { return std::ranges::count(all, label) == 1; }));
}

Tensor bilinear_form(const Call& c) {
  const int64_t leading = std::ssize(c.tensor("input1").shape()) - 1;
  const Tensor y = sum_of_products({{c.tensor("input1"), labels_in("...i", leading)},
                                    {c.tensor("weight"), labels_in("oij", 0)},
                                    {c.tensor("input2"), labels_in("...j", leading)}},
                                   labels_in("...o", leading));
  return c.has("bias") ? y + c.tensor("bias") : y;
}

/// beta * self + alpha * the product. With a beta of 0, not even a NaN of self shows.
Tensor plus_self(const Call& c, const Tensor& product) {
  const Tensor y = scaled(product, c.real("alpha", 1));
  const double beta = c.real("beta", 1);
  return beta == 0 ? y : scaled(c.tensor("self"), beta) + y;
}

Tensor kronecker_product(const Call& c) {
  const Tensor a = with_rank(c.tensor("self"), c.tensor("other").rank());
  const Tensor b = with_rank(c.tensor("other"), a.rank());
  Shape outer;
  Shape inner;
  Shape shape;
  for (const int64_t axis : plain_order(a.rank())) {
    outer.insert(outer.end(), {a.size(axis), 1});
    inner.insert(inner.end(), {1, b.size(axis)});
    shape.push_back(checked_mul(a.size(axis), b.size(axis)));
  }
  return reshape(reshape(a, outer) * reshape(b, inner), shape);
}

Tensor cross_product(const Call& c, int64_t axis) {
  const auto turned = [&](const char* name, int64_t by) {
    const Tensor x = c.tensor(name);
    return concat({slice(x, axis, {by, 3}), slice(x, axis, {0, by})}, axis);
  };
  const Tensors parts{turned("self", 1), turned("other", 2), turned("self", 2), turned("other", 1)};
  const Tensor first = parts[0] * parts[1];
  return first - parts[2] * parts[3];
}

/// Without an axis, it takes the first of extent 3.
Tensor legacy_cross_product(const Call& c) {
  const Shape shape = c.tensor("self").shape();
  return cross_product(c, c.integer("dim", std::ranges::find(shape, 3) - shape.begin()));
}

Row matmul_row(std::string op, const char* second) {
  return {std::move(op),
          [second](const Call& c) { return matmul(c.tensor("self"), c.tensor(second)); }};
}

}  // namespace

Rows product_rows() {
  using C = const Call&;
  return {
      matmul_row("matmul", "other"),
      matmul_row("linalg_matmul", "other"),
      matmul_row("mm", "mat2"),
      matmul_row("bmm", "mat2"),
      matmul_row("mv", "vec"),
      matmul_row("dot", "tensor"),
      matmul_row("vdot", "other"),
      {"baddbmm", [](C c) { return plus_self(c, matmul(c.tensor("batch1"), c.tensor("batch2"))); }},
      {"addmv", [](C c) { return plus_self(c, matmul(c.tensor("mat"), c.tensor("vec"))); }},
      {"addbmm",
       [](C c) { return plus_self(c, sum(matmul(c.tensor("batch1"), c.tensor("batch2")), {0})); }},
      {"kron", kronecker_product},
      {"outer", [](C c) { return unsqueeze(c.tensor("self"), 1) * c.tensor("vec2"); }},
      {"inner", [](C c) { return tensor_dot(c, {-1}, {-1}); }},
      {"tensordot",
       [](C c) { return tensor_dot(c, c.integers("dims_self"), c.integers("dims_other")); }},
      {"einsum", einstein_sum},
      {"bilinear", bilinear_form},
      {"linalg_vecdot",
       [](C c) { return sum(c.tensor("x") * c.tensor("y"), {c.integer("dim", -1)}); }},
      {"linalg_cross", [](C c) { return cross_product(c, c.integer("dim", -1)); }},
      {"cross", legacy_cross_product},
  };
}

}  // namespace convoy::aten
