// The ops that work along axes: reductions, scans, softmax, sorting and distances.
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "import/composed.h"

namespace convoy::aten {
namespace {

/// The arguments that most reductions have.
struct Reduced {
  explicit Reduced(const Call& c)
      : x(c.has("dtype") ? to(c.tensor("self"), c.result_scalar()) : c.tensor("self")),
        axes(x.rank() == 0 ? AxisList() : c.integers("dim", Shape())),
        keeps_axes(c.flag("keepdim", false)) {
    if (axes.empty()) axes = plain_order(x.rank());
  }

  /// Reduces a tensor of x's shape as the node does.
  Tensor by(Reduction reduction, const Tensor& y) const {
    return reduce(reduction, y, axes, keeps_axes);
  }
  Tensor by(Reduction reduction) const { return by(reduction, x); }

  /// Gives the node's shape to a result that has kept its axes.
  Tensor finished(const Tensor& y) const { return keeps_axes ? y : squeeze(y, axes); }

  Tensor x;
  AxisList axes;
  bool keeps_axes;
};

/// The row of a reduction, whose result is converted to the kind that PyTorch gives.
Row reducing(std::string op, Tensor (*function)(const Reduced&)) {
  return {std::move(op),
          [function](const Call& c) { return to(function(Reduced(c)), c.result_scalar()); }};
}

/// Returns the variance or its root, and the mean.
Tensors spread_and_mean(const Call& c, bool takes_root) {
  const Reduced r(c);
  const Tensor centre = mean(r.x, r.axes, true);
  double count = 1;
  for (const int64_t axis : r.axes) count *= static_cast<double>(r.x.size(axis));
  const double correction = c.real("correction", c.flag("unbiased", true) ? 1 : 0);
  // The deviations add up to zero, so no gradient would flow through the mean.
  const Tensor deviations = gap_between(r.x, detach(centre));
  const Tensor variance =
      r.by(Reduction::sum, pow(deviations, 2)) / std::max(count - correction, 0.0);
  return {takes_root ? sqrt(stopped_at_zero(variance)) : variance, r.finished(centre)};
}

/// The first position of the extreme along an axis, which it keeps. A NaN wins.
Tensor position_of_extreme(Reduction extreme, const Tensor& x, int64_t axis) {
  const Tensor wide = widened(detach(x));
  const Tensor is_extreme = either(equal(wide, reduce(extreme, wide, {axis}, true)), is_nan(wide));
  const Tensor candidates = where(is_extreme, positions_along(x, axis), whole(x.size(axis)));
  return to(reduce(Reduction::amin, candidates, {axis}, true), Scalar::integer);
}

Tensor arg_extreme(const Call& c, Reduction extreme) {
  const Reduced r(c);
  if (c.has("dim")) return r.finished(position_of_extreme(extreme, r.x, c.integer("dim")));
  return r.finished(reshape(position_of_extreme(extreme, flatten(r.x), 0), Shape(r.x.rank(), 1)));
}

/// x at one position along an axis, and that position. Unlike gather(), it keeps x's order.
Tensors element_and_position(const Reduced& r, int64_t axis, const Tensor& position) {
  const Tensor alone = where(equal(positions_along(r.x, axis), position), r.x, whole(0));
  return {to(r.by(Reduction::sum, alone), r.x.scalar()), r.finished(position)};
}

/// max() and min(). Along an axis, the first of equals takes all the gradient.
Tensors extreme_as_asked(const Call& c, Reduction extreme) {
  const Reduced r(c);
  if (c.has("other")) {
    const OpPtr op = extreme == Reduction::amax ? ops::maximum() : ops::minimum();
    return {map(op, {r.x, c.tensor("other")}, c.result_scalar())};
  }
  if (!c.has("dim")) return {to(r.by(extreme), c.result_scalar())};
  const int64_t axis = c.integer("dim");
  return element_and_position(r, axis, position_of_extreme(extreme, r.x, axis));
}

Tensor log_sum_exp(const Reduced& r) {
  const Tensor largest = reduce(Reduction::amax, detach(r.x), r.axes, true);
  const Tensor shift = where(equal(abs(largest), INFINITY), 0, largest);
  return r.finished(log(sum(exp(widened(r.x) - shift), r.axes, true)) + shift);
}

/// Multiplies halves until one position is left. So the gradient needs no division, and is right
/// at zeros too.
Tensor product_along(const Tensor& x, int64_t axis) {
  const int64_t extent = x.size(axis);
  if (extent <= 1) return extent == 1 ? x : sum(x, {axis}, true) + whole(1);
  const int64_t half = extent / 2;
  const Tensor pairs = slice(x, axis, {0, half}) * slice(x, axis, {half, 2 * half});
  const Tensor product = product_along(pairs, axis);
  return extent % 2 == 0 ? product : product * slice(x, axis, {extent - 1, extent});
}

Tensor product_of_all(const Reduced& r) {
  Tensor product = widened(r.x);
  for (const int64_t axis : r.axes) product = product_along(product, axis);
  return r.finished(product);
}

Tensor sum_of_numbers(const Reduced& r) {
  return r.by(Reduction::sum, where(is_nan(r.x), whole(0), r.x));
}

Tensor matrix_norm(const Call& c, const Tensor& x, const AxisList& axes) {
  const bool is_named = is_among(c.node().overload, {"ord_str", "str_ord"});
  if (c.has("ord") && (!is_named || c.text("ord") != "fro")) {
    throw InputError("of the norms of matrices, only ord='fro' is supported");
  }
  return vector_norm(x, 2, axes, c.flag("keepdim", false));
}

Tensor vector_or_matrix_norm(const Call& c) {
  const Reduced r(c);
  if (r.axes.size() == 2) return matrix_norm(c, r.x, r.axes);
  return vector_norm(r.x, c.real("ord", 2), r.axes, r.keeps_axes);
}

Tensor norm_of_order(const Call& c, const char* order) {
  const Reduced r(c);
  return vector_norm(r.x, c.real(order, 2), r.axes, r.keeps_axes);
}

/// Combines each position with all before it, in steps that double their reach.
Tensor scanned(const Call& c, Tensor (*combine)(const Tensor&, const Tensor&)) {
  Tensor x = to(c.tensor("self"), c.result_scalar());
  const int64_t axis = c.integer("dim");
  const int64_t extent = x.size(axis);
  x = widened(x);
  for (int64_t reach = 1; reach < extent; reach = checked_mul(reach, 2)) {
    const Tensor later =
        combine(slice(x, axis, {0, extent - reach}), slice(x, axis, {reach, extent}));
    x = concat({slice(x, axis, {0, reach}), later}, axis);
  }
  return x;
}

Tensor differences(const Call& c) {
  constexpr int64_t highest_order = 100;
  if (c.integer("n", 1) > highest_order) throw InputError("its n may be at most {}", highest_order);
  const int64_t axis = c.integer("dim", -1);
  Tensors parts;
  for (const char* name : {"prepend", "self", "append"}) {
    if (c.has(name)) parts.push_back(to(c.tensor(name), c.result_scalar()));
  }
  Tensor x = concat(parts, axis);
  for (int64_t n = c.integer("n", 1); n > 0 && x.size(axis) > 0; --n) {
    const Tensor later = slice(x, axis, {1, x.size(axis)});
    const Tensor earlier = slice(x, axis, {0, x.size(axis) - 1});
    x = x.scalar() == Scalar::boolean ? not_equal(later, earlier) : later - earlier;
  }
  return x;
}

/// A row in which all is -infinity gives zeros.
Tensor softmax_of_masked(const Call& c) {
  const Tensor x = c.tensor("self");
  const int64_t axis = c.integer("dim");
  const Tensor is_masked = equal(reduce(Reduction::amax, detach(x), {axis}, true), -HUGE_VAL);
  return where(is_masked, 0, softmax(c.builder(), where(is_masked, 0, x), axis));
}

/// The sorted elements in `part` of the axis, and their positions.
Tensors sorted_part(const Call& c, bool descends, Range part) {
  const Tensor x = c.tensor("self");
  const int64_t axis = c.integer("dim", -1);
  const Tensor positions = part == Range{0, 1} && descends
                               ? position_of_extreme(Reduction::amax, x, axis)
                               : slice(argsort(c.builder(), x, axis, descends), axis,
                                       intersect(part, {0, x.size(axis)}));
  return {gather(x, axis, positions), positions};
}

Tensors median_along(const Call& c) {
  if (!c.has("dim")) throw InputError("it needs an axis; use x.flatten().median(0).values");
  const Reduced r(c);
  const int64_t axis = c.integer("dim");
  const int64_t middle = (r.x.size(axis) - 1) / 2;
  const Tensor sorted = argsort(c.builder(), r.x, axis, false);
  // NaN is sorted last, and wins.
  const Tensor last = slice(sorted, axis, {r.x.size(axis) - 1, r.x.size(axis)});
  return element_and_position(
      r, axis,
      where(is_nan(gather(r.x, axis, last)), last, slice(sorted, axis, {middle, middle + 1})));
}

Tensors kth_smallest(const Call& c) {
  const int64_t k = positive_integer(c, "k");
  Tensors kept = sorted_part(c, false, {k - 1, k});
  if (c.flag("keepdim", false)) return kept;
  return transformed(kept, [&](const Tensor& x) { return squeeze(x, {c.integer("dim", -1)}); });
}

Tensor trapezoid_integral(const Call& c) {
  const Tensor y = c.tensor("y");
  const int64_t axis = c.integer("dim", -1);
  const Range earlier{0, y.size(axis) - 1};
  const Range later{1, y.size(axis)};
  const Tensor heights = widened(slice(y, axis, earlier)) + widened(slice(y, axis, later));
  if (!c.has("x")) return sum(heights, {axis}) * (c.real("dx", 1) / 2);
  const Tensor given = c.tensor("x");
  const Tensor x = given.rank() == 1 ? reshape(given, positions_along(y, axis).shape())
                                     : with_rank(given, y.rank());
  return sum(heights * gap_between(slice(x, axis, later), slice(x, axis, earlier)), {axis}) * 0.5;
}

Tensor cosine_of_angle(const Call& c) {
  const Shape shape = broadcast_shape({c.tensor("x1"), c.tensor("x2")});
  const int64_t axis = c.integer("dim", 1);
  const auto direction = [&](const char* name) {
    const Tensor given = with_rank(widened(c.tensor(name)), shape.size());
    Shape whole_axis = given.shape();
    whole_axis[given.axis(axis)] = shape[given.axis(axis)];
    const Tensor x = expand(given, whole_axis);
    return x / clamp_min(vector_norm(x, 2, {axis}, true), c.real("eps", 1e-8));
  };
  const Tensor first = direction("x1");
  return sum(first * direction("x2"), {axis});
}

Tensor paired_distances(const Call& c) {
  const Tensor gaps = gap_between(c.tensor("x1"), c.tensor("x2"));
  return vector_norm(gaps + c.real("eps", 1e-6), c.real("p", 2), {-1}, c.flag("keepdim", false));
}

Tensor all_distances(const Call& c) {
  const Tensor a = c.tensor("x1");
  const Tensor b = c.tensor("x2");
  const double order = c.real("p", 2);
  // PyTorch's modes: 0 takes a product for more than 25 points, 1 always, and 2 never.
  const int64_t mode = c.integer("compute_mode", 0);
  if (order != 2 || mode == 2 || (mode == 0 && std::max(a.size(-2), b.size(-2)) <= 25)) {
    return vector_norm(gap_between(unsqueeze(a, -2), unsqueeze(b, -3)), order, {-1});
  }
  const Tensor products = matmul(a, transpose(b, -2, -1), true);
  const Tensor first_squares = sum(pow(a, 2), {-1}, true);
  const Tensor squares = unsqueeze(sum(pow(b, 2), {-1}), -2) + first_squares;
  return sqrt(stopped_at_zero(clamp_min(squares - products * 2, 0)));
}

/// Autocast gives a softmax in fp32, and a loss such as log(p + 1e-8) relies on that. Attention's
/// scores are large and only go on to a product, so they stay as they come.
Tensor probabilities_of(const Call& c) {
  const Tensor x = c.tensor("self");
  const int64_t axis = c.integer("dim");
  const bool is_attention =
      x.rank() > 2 && x.axis(axis) + 1 == x.rank() && (x.rank() > 3 || x.size(-1) == x.size(-2));
  return softmax(c.builder(), is_attention ? x : widened(x), axis);
}

Rows statistic_rows() {
  using C = const Call&;
  using R = const Reduced&;
  constexpr Reduction amax = Reduction::amax;
  constexpr Reduction amin = Reduction::amin;
  return {
      reducing("sum", [](R r) { return r.by(Reduction::sum); }),
      reducing("mean", [](R r) { return r.by(Reduction::mean); }),
      reducing("amax", [](R r) { return r.by(amax); }),
      reducing("amin", [](R r) { return r.by(amin); }),
      reducing("any", [](R r) { return r.by(amax, to(r.x, Scalar::boolean)); }),
      reducing("all", [](R r) { return r.by(amin, to(r.x, Scalar::boolean)); }),
      reducing("count_nonzero", [](R r) { return r.by(Reduction::sum, not_equal(r.x, 0)); }),
      reducing("nansum", sum_of_numbers),
      reducing("nanmean",
               [](R r) {
                 const Tensor count = r.by(Reduction::sum, equal(r.x, r.x));
                 return sum_of_numbers(r) / count;
               }),
      reducing("prod", product_of_all),
      reducing("logsumexp", log_sum_exp),
      {"var", [](C c) { return spread_and_mean(c, false)[0]; }},
      {"std", [](C c) { return spread_and_mean(c, true)[0]; }},
      {"var_mean", [](C c) { return spread_and_mean(c, false); }},
      {"std_mean", [](C c) { return spread_and_mean(c, true); }},
      {"max", [](C c) { return extreme_as_asked(c, amax); }},
      {"min", [](C c) { return extreme_as_asked(c, amin); }},
      {"argmax", [](C c) { return arg_extreme(c, amax); }},
      {"argmin", [](C c) { return arg_extreme(c, amin); }},
      {"aminmax",
       [](C c) {
         const Reduced r(c);
         return Tensors{r.by(amin), r.by(amax)};
       }},
      {"median", median_along},
      {"kthvalue", kth_smallest},
      {"trapezoid", trapezoid_integral},
      {"dist",
       [](C c) {
         return vector_norm(gap_between(c.tensor("self"), c.tensor("other")), c.real("p", 2), {});
       }},
      {"trace", [](C c) { return sum(diagonal(c.tensor("self"), 0, 0, 1)); }},
      {"norm", [](C c) { return norm_of_order(c, "p"); }},
      {"linalg_vector_norm", [](C c) { return norm_of_order(c, "ord"); }},
      {"linalg_matrix_norm",
       [](C c) {
         return matrix_norm(c, c.tensor("self"), c.integers("dim", Shape{-2, -1}));
       }},
      {"linalg_norm", vector_or_matrix_norm},
      {"cosine_similarity", cosine_of_angle},
      {"pairwise_distance", paired_distances},
      {"cdist", all_distances},
  };
}

}  // namespace

Rows reduction_rows() {
  using C = const Call&;
  Rows rows{
      {"cumsum", [](C c) { return scanned(c, operator+); }},
      {"cumprod", [](C c) { return scanned(c, operator*); }},
      {"logcumsumexp", [](C c) { return scanned(c, logaddexp); }},
      {"diff", differences},
      {"softmax", probabilities_of},
      {"log_softmax",
       [](C c) { return log_softmax(c.builder(), c.tensor("self"), c.integer("dim")); }},
      {"_safe_softmax", softmax_of_masked},
      {"sort",
       [](C c) {
         return sorted_part(c, c.flag("descending", false), {0, INT64_MAX});
       }},
      {"topk",
       [](C c) {
         return sorted_part(c, c.flag("largest", true), {0, c.integer("k")});
       }},
      {"argsort",
       [](C c) {
         return argsort(c.builder(), c.tensor("self"), c.integer("dim", -1),
                        c.flag("descending", false));
       }},
  };
  append(rows, statistic_rows());
  return with_aliases(
      rows, {{"_softmax", "softmax"}, {"trapz", "trapezoid"}, {"_log_softmax", "log_softmax"}});
}

}  // namespace convoy::aten
