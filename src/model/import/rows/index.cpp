// The ops that read or write chosen positions.
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/ops/positions.h"
#include "import/composed.h"
#include "import/index_checks.h"

namespace convoy::aten {
namespace {

using ops::Collision;

Tensor counted_from_start(const Tensor& indices, int64_t extent) {
  return where(indices < whole(0), indices + whole(extent), indices);
}

/// The argument `index` of an op that looks along the axis `dim` of `self`.
Tensor index_along_dim(const Call& c) {
  return checked_indices(c, c.tensor("index"), c.tensor("self").size(c.integer("dim")));
}

/// Checks indices that may count from the end, and returns them.
Tensor checked_from_either_end(const Call& c, const Tensor& indices, int64_t extent) {
  check_range(c, indices, {-extent, extent});
  return indices;
}

Tensor scattered_constant(const Tensor& x, size_t axis, const Tensor& indices, const Shape& shape,
                          Collision collision) {
  const int64_t inner =
      element_count({shape.begin() + static_cast<int64_t>(axis) + 1, shape.end()});
  const int64_t places = x.shape()[axis];
  // Going through a constant of that shape holds the result to the limit on their size.
  std::vector<double> y = full(shape, 0).values();
  for (int64_t i = 0; i < x.elements(); ++i) {
    const auto position = static_cast<int64_t>(
        indices.values()[indices.shape() == x.shape() ? i : i / inner % places]);
    if (position < 0 || position >= shape[axis]) {
      throw InputError("index {} lies outside an axis of {}", position, shape[axis]);
    }
    double& target = y[(i / inner / places * shape[axis] + position) * inner + i % inner];
    target = x.values()[i] + (collision == Collision::add ? target : 0);
  }
  return {shape, std::move(y), x.scalar()};
}

/// As ops::scatter().
Tensor among_zeros(Builder& builder, const Tensor& x, size_t axis, const Tensor& indices,
                   int64_t extent, Collision collision) {
  Shape shape = x.shape();
  if (indices.shape() != shape && indices.shape() != Shape{shape[axis]}) {
    throw InputError("indices of {} do not suit values of {}", format_shape(indices.shape()),
                     format_shape(shape));
  }
  shape[axis] = extent;
  if (x.elements() == 0) return full(shape, 0, x.scalar());
  if (extent == 0) throw InputError("it indexes an axis without elements");
  if (x.is_constant() && indices.is_constant()) {
    return scattered_constant(x, axis, indices, shape, collision);
  }
  const ValueId y = builder.apply(ops::scatter(static_cast<int64_t>(axis), extent, collision),
                                  {x.value(builder), indices.indices(builder)});
  return {builder, y, shape, plain_order(shape.size()), x.scalar()};
}

/// Returns x with `values` at the positions of an axis. `indices` is as for ops::scatter(). On
/// other axes the values may end before x does.
Tensor written_at(Builder& builder, const Tensor& x, int64_t axis, const Tensor& indices,
                  const Tensor& values, Collision collision) {
  if (values.rank() != x.rank()) throw InputError("the values must have the tensor's axes");
  const size_t along = x.axis(axis);
  const auto spread = [&](const Tensor& part) {
    Tensor y = among_zeros(builder, part, along, indices, x.size(axis), collision);
    for (const int64_t other : plain_order(x.rank())) {
      const int64_t missing = x.size(other) - values.size(other);
      if (x.axis(other) != along && missing != 0) y = pad(y, other, 0, missing);
    }
    return y;
  };
  const Tensor placed = spread(to(values, x.scalar()));
  if (collision == Collision::add) return to(x + placed, x.scalar());
  const Shape marks =
      indices.shape() == values.shape() ? values.shape() : positions_along(values, axis).shape();
  return where(spread(full(marks, 1, Scalar::boolean)), placed, x);
}

/// Advanced indexing, put as the choice of positions along one axis.
struct Indexing {
  explicit Indexing(const Call& c) {
    const Tensor x = c.tensor("self");
    Tensors given;
    int64_t next = 0;
    for (const std::optional<Tensor>& index : c.optional_tensors("indices")) {
      const bool is_mask = index && index->scalar() == Scalar::boolean;
      const int64_t end = next + (is_mask ? std::ssize(index->shape()) : 1);
      if (index) append(given, is_mask ? nonzero(*index) : Tensors{*index});
      for (; next < end; ++next) {
        if (index) from.push_back(next);
      }
    }
    if (given.empty()) throw InputError("there is no index");
    // Indexed axes stay where they are only if they are neighbours.
    axis = from.back() - from.front() + 1 == std::ssize(from) ? from.front() : 0;
    for (size_t i = 0; i < from.size(); ++i) {
      to.push_back(axis + static_cast<int64_t>(i));
      extents.push_back(x.size(from[i]));
      checked_from_either_end(c, given.at(i), extents[i]);
    }
    merged = flatten(move_axes(x, from, to), axis, to.back());
    positions = given.size() == 1 ? given[0] : merged_positions(given);
  }

  /// Gives a tensor of the shape of `merged` the original axes again.
  Tensor restored(const Tensor& y) const {
    return move_axes(unflatten(y, axis, extents), to, from);
  }

  Tensor merged{0};     ///< The tensor, with its indexed axes made into one.
  int64_t axis;         ///< That one.
  Tensor positions{0};  ///< Along it.

 private:
  Tensor merged_positions(const Tensors& given) const {
    Tensor total = counted_from_start(given[0], extents[0]);
    for (size_t i = 1; i < given.size(); ++i) {
      total = total * whole(extents[i]) + counted_from_start(given[i], extents[i]);
    }
    // A program computes them in floats.
    if (!total.is_constant() && element_count(extents) > 1 << 24) {
      throw InputError("the indexed axes, {}, have over 2^24 positions together; use gather",
                       format_shape(extents));
    }
    return total;
  }

  AxisList from;
  AxisList to;
  Shape extents;
};

Tensor indexed(const Call& c) {
  const Indexing indexing(c);
  return index_select(indexing.merged, indexing.axis, indexing.positions);
}

/// Broadcasts as an assignment does, which may also drop leading axes of extent 1.
Tensor assigned_to(const Shape& shape, Tensor values) {
  while (values.rank() > shape.size() && values.size(0) == 1) values = squeeze(values, {0});
  return expand(values, shape);
}

/// The only index, if that is a mask, in a shape that broadcasts to x's. Returns nothing unless all
/// that it chooses get the same values.
std::optional<Tensor> lone_mask(const Tensor& x, const std::vector<std::optional<Tensor>>& indices,
                                const Tensor& values) {
  const auto is_given = [](const std::optional<Tensor>& index) { return index.has_value(); };
  if (std::ranges::count_if(indices, is_given) != 1) return std::nullopt;
  const auto index = std::ranges::find_if(indices, is_given);
  Tensor mask = index->value();
  const int64_t trailing =
      std::ssize(x.shape()) - (index - indices.begin()) - std::ssize(mask.shape());
  const int64_t leading = std::max<int64_t>(std::ssize(values.shape()) - trailing, 0);
  if (mask.scalar() != Scalar::boolean || trailing < 0 ||
      element_count({values.shape().begin(), values.shape().begin() + leading}) != 1) {
    return std::nullopt;
  }
  for (int64_t i = 0; i < trailing; ++i) mask = unsqueeze(mask, -1);
  return mask;
}

Tensor put_at_indices(const Call& c) {
  const Tensor x = c.tensor("self");
  const Tensor values = to(c.tensor("values"), x.scalar());
  const auto indices = c.optional_tensors("indices");
  const bool adds = c.flag("accumulate", false);
  if (const std::optional<Tensor> mask = lone_mask(x, indices, values)) {
    return where(*mask, adds ? x + values : values, x);
  }
  const Indexing indexing(c);
  const int64_t axis = indexing.axis;
  Shape flat = indexing.merged.shape();
  flat[axis] = indexing.positions.elements();
  const Shape chosen = unflatten(full(flat, 0), axis, indexing.positions.shape()).shape();
  const Tensor positions =
      counted_from_start(flatten(indexing.positions), indexing.merged.size(axis));
  return indexing.restored(written_at(c.builder(), indexing.merged, axis, positions,
                                      reshape(assigned_to(chosen, values), flat),
                                      adds ? Collision::add : Collision::keep_last));
}

/// The corner of x that has the extents of `like`.
Tensor corner_of(Tensor x, const Tensor& like) {
  for (const int64_t axis : plain_order(like.rank())) x = slice(x, axis, {0, like.size(axis)});
  return x;
}

Tensor taken_along(const Call& c) {
  const Tensor x = c.tensor("self");
  const Tensor indices = checked_from_either_end(
      c, c.tensor("indices"), c.has("dim") ? x.size(c.integer("dim")) : x.elements());
  if (!c.has("dim")) return index_select(flatten(x), 0, flatten(indices));
  const int64_t axis = c.integer("dim");
  const auto broadcast_with = [&](const Tensor& own, const Tensor& other) {
    return expand(own, broadcast_shape({own, slice(full(other.shape(), 0), axis, {0, 1})}));
  };
  return gather(broadcast_with(x, indices), axis, broadcast_with(indices, x));
}

Tensor scattered(const Call& c, Collision collision) {
  const Tensor indices = index_along_dim(c);
  const Tensor values = c.has("src") ? corner_of(c.tensor("src"), indices)
                                     : expand(c.tensor("value"), indices.shape());
  return written_at(c.builder(), c.tensor("self"), c.integer("dim"), indices, values, collision);
}

Tensor scattered_as_asked(const Call& c) {
  if (c.text("reduce", "add") != "add") throw InputError("only reduce='add' is supported");
  return scattered(c, c.has("reduce") ? Collision::add : Collision::keep_last);
}

/// A node of scatter_reduce.
class ScatterReduction {
 public:
  explicit ScatterReduction(const Call& c)
      : builder_(c.builder()),
        x_(widened(c.tensor("self"))),
        axis_(c.integer("dim")),
        indices_(index_along_dim(c)),
        values_(widened(corner_of(c.tensor("src"), indices_))),
        includes_x_(c.flag("include_self", true) ? Tensor(1, Scalar::boolean)
                                                 : equal(totals(full(indices_.shape(), 1)), 0)) {}

  Tensor total() const { return where(includes_x_, x_, whole(0)) + totals(values_); }

  Tensor average() const {
    const Tensor quotient = total() / (totals(full(indices_.shape(), 1)) + includes_x_);
    return x_.scalar() == Scalar::real ? quotient : floor(quotient);
  }

  /// Where sorted values overwrite each other, the extreme stays. Ties share the gradient.
  Tensor extreme(bool is_least) const {
    const Tensor order = argsort(builder_, values_, axis_, is_least);
    const Tensor x = detach(x_);
    const Tensor last = written_at(builder_, x, axis_, gather(indices_, axis_, order),
                                   gather(detach(values_), axis_, order), Collision::keep_last);
    const Tensor y =
        where(includes_x_, map(is_least ? ops::minimum() : ops::maximum(), {x, last}), last);
    const Tensor wins = equal(values_, gather(y, axis_, indices_));
    // PyTorch counts an equal x among the ties even where x is not included.
    const Tensor x_ties = equal(x, y);
    const Tensor ties = clamp_min(totals(to(wins, Scalar::real)) + x_ties, 1);
    const Tensor moves = totals(where(wins, change_of(values_), 0)) +
                         where(both(x_ties, includes_x_), change_of(x_), 0);
    return y + moves / ties;
  }

 private:
  /// Zero, with x's gradient.
  static Tensor change_of(const Tensor& x) { return where(abs(x) < INFINITY, x - detach(x), 0); }

  Tensor totals(const Tensor& values) const {
    return written_at(builder_, full(x_.shape(), 0), axis_, indices_, values, Collision::add);
  }

  Builder& builder_;
  Tensor x_;
  int64_t axis_;
  Tensor indices_;
  Tensor values_;
  Tensor includes_x_;
};

Tensor scattered_and_reduced(const Call& c) {
  const std::string kind = c.text("reduce");
  const ScatterReduction reduction(c);
  if (kind == "sum") return to(reduction.total(), c.result_scalar());
  if (kind == "mean") return to(reduction.average(), c.result_scalar());
  if (kind == "amax" || kind == "amin")
    return to(reduction.extreme(kind == "amin"), c.result_scalar());
  throw InputError("reduce must be 'sum', 'mean', 'amax' or 'amin'");
}

/// For the ops that write whole slices at the positions in `index`.
Tensor written_at_index(const Call& c, const Tensor& values, Collision collision) {
  const Tensor x = c.tensor("self");
  const int64_t axis = c.integer("dim");
  const Tensor indices = checked_from_either_end(c, c.tensor("index"), x.size(axis));
  const Tensor positions = counted_from_start(flatten(indices), x.size(axis));
  Shape shape = x.shape();
  shape[x.axis(axis)] = positions.elements();
  return written_at(c.builder(), x, axis, positions, expand(values, shape), collision);
}

Tensor written_to_slice(const Call& c, Range part, int64_t step, const Tensor& values) {
  const Tensor x = c.tensor("self");
  return with_slice(x, to(values, x.scalar()), c.integer("dim", 0), part, step);
}

Tensor slice_scattered(const Call& c) {
  const int64_t extent = c.tensor("self").size(c.integer("dim", 0));
  return written_to_slice(c, clipped(c.integer("start", 0), c.integer("end", INT64_MAX), extent),
                          positive_integer(c, "step", 1), c.tensor("src"));
}

Tensor select_scattered(const Call& c) {
  const int64_t axis = c.integer("dim");
  const int64_t index = clipped(c.integer("index"), INT64_MAX, c.tensor("self").size(axis)).begin;
  return written_to_slice(c, {index, index + 1}, 1, unsqueeze(c.tensor("src"), axis));
}

Tensor overwritten_by(const Call& c, const Tensor& values) {
  const Tensor x = c.tensor("self");
  return assigned_to(x.shape(), to(values, x.scalar()));
}

Tensor filled_where(const Tensor& mask, const Tensor& value, const Tensor& x) {
  return where(mask, to(value, x.scalar()), x);
}

/// For each element of x's matrices, how far it lies above the diagonal.
Tensor diagonal_offsets(const Tensor& x) {
  return iota(x.size(-1)) - unsqueeze(iota(x.size(-2)), 1);
}

Tensor triangle(const Call& c, ops::Relation is_dropped) {
  const Tensor x = c.tensor("self");
  return filled_where(compare(is_dropped, diagonal_offsets(x), whole(c.integer("diagonal", 0))), 0,
                      x);
}

Tensor with_diagonal_filled(const Call& c) {
  const Tensor x = c.tensor("self");
  if (x.rank() != 2 || c.flag("wrap", false)) throw InputError("it takes a matrix, without wrap");
  return filled_where(equal(diagonal_offsets(x), 0), c.tensor("fill_value"), x);
}

Tensor diagonal_matrices(const Tensor& x, int64_t offset) {
  const Tensor positions = iota(x.size(-1));
  Tensor square = filled_where(not_equal(positions, unsqueeze(positions, 1)), 0, unsqueeze(x, -1));
  if (offset == 0) return square;
  const int64_t above = std::max<int64_t>(offset, 0);
  const int64_t below = checked_mul(std::min<int64_t>(offset, 0), -1);
  return pad(pad(square, -1, above, below), -2, below, above);
}

Tensor to_or_from_diagonal(const Call& c) {
  const Tensor x = c.tensor("self");
  const int64_t offset = c.integer("diagonal", 0);
  return x.rank() == 1 ? diagonal_matrices(x, offset) : diagonal(x, offset, 0, 1);
}

Tensor embedded_as_diagonal(const Call& c) {
  return move_axes(diagonal_matrices(c.tensor("self"), c.integer("offset", 0)), {-2, -1},
                   {c.integer("dim1", -2), c.integer("dim2", -1)});
}

Tensor one_hot_encoded(const Call& c) {
  const int64_t classes = c.integer("num_classes", -1);
  if (classes < 0) throw InputError("the number of classes depends on the data; give num_classes");
  const Tensor labels = checked_indices(c, c.tensor("self"), classes);
  return to(equal(unsqueeze(labels, -1), iota(classes)), Scalar::integer);
}

/// How many of the sorted `ends` lie before each element. NaN lies after all.
Tensor bucket_numbers(const Call& c, Tensor ends) {
  if (c.has("sorter")) throw InputError("a sorter is not supported; sort the sequence first");
  const Tensor x = unsqueeze(widened(c.tensor("self")), -1);
  if (ends.rank() > 1) ends = unsqueeze(ends, -2);
  const bool is_right = c.flag("right", false) || c.text("side", "left") == "right";
  return whole(ends.size(-1)) - sum(is_right ? x < widened(ends) : x <= widened(ends), {-1});
}

}  // namespace

Rows index_rows() {
  using C = const Call&;
  using enum Collision;
  return {
      {"index", indexed},
      {"index_select",
       [](C c) {
         return index_select(c.tensor("self"), c.integer("dim"), flatten(index_along_dim(c)));
       }},
      {"gather",
       [](C c) { return gather(c.tensor("self"), c.integer("dim"), index_along_dim(c)); }},
      {"take",
       [](C c) {
         const Tensor x = flatten(c.tensor("self"));
         return index_select(x, 0, checked_from_either_end(c, c.tensor("index"), x.elements()));
       }},
      {"take_along_dim", taken_along},
      {"index_put", put_at_indices},
      {"index_add",
       [](C c) {
         return written_at_index(c, scaled(c.tensor("source"), c.real("alpha", 1)), add);
       }},
      {"index_copy", [](C c) { return written_at_index(c, c.tensor("source"), keep_last); }},
      {"index_fill", [](C c) { return written_at_index(c, c.tensor("value"), keep_last); }},
      {"scatter", scattered_as_asked},
      {"scatter_add", [](C c) { return scattered(c, add); }},
      {"scatter_reduce", scattered_and_reduced},
      {"slice_scatter", slice_scattered},
      {"select_scatter", select_scattered},
      {"copy", [](C c) { return overwritten_by(c, c.tensor("src")); }},
      {"fill", [](C c) { return overwritten_by(c, c.tensor("value")); }},
      {"zero", [](C c) { return overwritten_by(c, 0); }},
      {"masked_fill",
       [](C c) { return filled_where(c.tensor("mask"), c.tensor("value"), c.tensor("self")); }},
      {"fill_diagonal", with_diagonal_filled},
      {"tril", [](C c) { return triangle(c, ops::Relation::greater); }},
      {"triu", [](C c) { return triangle(c, ops::Relation::less); }},
      {"diag", to_or_from_diagonal},
      {"diag_embed", embedded_as_diagonal},
      {"one_hot", one_hot_encoded},
      {"bucketize", [](C c) { return bucket_numbers(c, c.tensor("boundaries")); }},
      {"searchsorted", [](C c) { return bucket_numbers(c, c.tensor("sorted_sequence")); }},
  };
}

}  // namespace convoy::aten
