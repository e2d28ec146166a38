// The ops that make tensors from numbers. What PyTorch leaves uninitialised is zero.
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "import/composed.h"

namespace convoy::aten {
namespace {

/// The node's shape is given, or else is that of its tensor.
Tensor filled_with(const Call& c, const Tensor& value) {
  return expand(to(value, c.result_scalar()),
                c.has("size") ? c.integers("size") : c.tensor("self").shape());
}

/// Returns first + i * step for each i below `count`, computed in double as PyTorch does.
Tensor progression(const Call& c, int64_t count, double first, double step) {
  const Scalar scalar = c.result_scalar();
  const auto term = [&](double i) {
    return scalar == Scalar::real ? first + i * step : std::trunc(first + i * step);
  };
  return {Shape{count}, transformed(iota(count).values(), term), scalar};
}

Tensor stepped_range(const Call& c) {
  const double start = c.real("start", 0);
  const double step = c.real("step", 1);
  const double count = std::ceil((c.real("end") - start) / step);
  if (!(count >= 0 && count < 0x1p62)) throw InputError("the steps do not lead to the end");
  return progression(c, static_cast<int64_t>(count), start, step);
}

Tensor evenly_spaced(const Call& c) {
  const int64_t count = c.integer("steps");
  const double start = c.real("start");
  const double gaps = std::max(static_cast<double>(count) - 1, 1.0);
  return progression(c, count, start, (c.real("end") - start) / gaps);
}

Tensor geometrically_spaced(const Call& c) {
  if (c.result_scalar() != Scalar::real) throw InputError("it takes a floating-point dtype");
  const Tensor exponents = evenly_spaced(c);
  const auto power = [base = c.real("base", 10)](double x) { return std::pow(base, x); };
  return {exponents.shape(), transformed(exponents.values(), power)};
}

Tensor identity_matrix(const Call& c) {
  const int64_t rows = c.integer("n");
  return to(equal(unsqueeze(iota(rows), 1), iota(c.integer("m", rows))), c.result_scalar());
}

/// The rows and the columns of a triangle's elements, as [2, elements].
Tensor triangle_positions(const Call& c, ops::Relation is_inside) {
  const Tensor inside =
      compare(is_inside, iota(c.integer("col")) - unsqueeze(iota(c.integer("row")), 1),
              whole(c.integer("offset", 0)));
  return concat(transformed(nonzero(inside), [](const Tensor& x) { return unsqueeze(x, 0); }), 0);
}

Tensors coordinate_grids(const Call& c) {
  Tensors grids = c.tensors("tensors");
  const Shape shape = transformed(grids, &Tensor::elements);
  const bool swaps = c.text("indexing", "ij") == "xy" && grids.size() > 1;
  for (size_t axis = 0; axis < grids.size(); ++axis) {
    Shape line(shape.size(), 1);
    line[axis] = shape[axis];
    grids[axis] = expand(reshape(grids[axis], line), shape);
    if (swaps) grids[axis] = transpose(grids[axis], 0, 1);
  }
  return grids;
}

}  // namespace

Rows factory_rows() {
  using C = const Call&;
  const Rows rows{
      {"zeros", [](C c) { return filled_with(c, 0); }},
      {"ones", [](C c) { return filled_with(c, 1); }},
      {"full", [](C c) { return filled_with(c, c.tensor("fill_value")); }},
      {"scalar_tensor", [](C c) { return to(c.tensor("s"), c.result_scalar()); }},
      {"arange", stepped_range},
      {"linspace", evenly_spaced},
      {"logspace", geometrically_spaced},
      {"eye", identity_matrix},
      {"tril_indices", [](C c) { return triangle_positions(c, ops::Relation::less_equal); }},
      {"triu_indices", [](C c) { return triangle_positions(c, ops::Relation::greater_equal); }},
      {"meshgrid", coordinate_grids},
  };
  return with_aliases(rows, {{"zeros_like", "zeros"},
                             {"new_zeros", "zeros"},
                             {"empty", "zeros"},
                             {"empty_like", "zeros"},
                             {"new_empty", "zeros"},
                             {"ones_like", "ones"},
                             {"new_ones", "ones"},
                             {"full_like", "full"},
                             {"new_full", "full"}});
}

}  // namespace convoy::aten
