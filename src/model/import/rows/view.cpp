// The ops that only move elements.
#include <numeric>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "import/composed.h"

namespace convoy::aten {
namespace {

Tensor reshaped_to(const Call& c, const char* argument) {
  if (c.has("dtype")) throw InputError("a tensor's bits cannot be viewed as another type");
  return reshape(c.tensor("self"), c.integers(argument));
}

/// An extent of -1 stays as it is.
Tensor expanded_to_size(const Call& c) {
  Shape shape = c.integers("size");
  const Tensor x = with_rank(c.tensor("self"), shape.size());
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] == -1 ? x.shape()[i] : shape[i];
  return expand(x, shape);
}

Tensor with_axes_reversed(const Tensor& x) {
  const Order order = plain_order(x.rank());
  return permute(x, {order.rbegin(), order.rend()});
}

Tensor sliced_by_bounds(const Call& c) {
  const Tensor x = c.tensor("self");
  const int64_t axis = c.integer("dim", 0);
  return slice(x, axis, clipped(c.integer("start", 0), c.integer("end", INT64_MAX), x.size(axis)),
               positive_integer(c, "step", 1));
}

Tensor narrowed(const Call& c) {
  const Tensor x = c.tensor("self");
  const int64_t axis = c.integer("dim");
  const int64_t start = clipped(c.integer("start"), INT64_MAX, x.size(axis)).begin;
  return slice(x, axis, {start, checked_add(start, c.integer("length"))});
}

/// Cuts the node's tensor along its axis. range_of(i, extent) gives each piece.
template <class RangeOf>
Tensors cut_into(const Call& c, int64_t pieces, const RangeOf& range_of) {
  constexpr int64_t most_pieces = 1 << 16;
  if (pieces > most_pieces) {
    throw InputError("it cuts a tensor into {} pieces, but the limit is {}", pieces, most_pieces);
  }
  const Tensor x = c.tensor("self");
  const int64_t axis = c.integer("dim", 0);
  Tensors results;
  for (int64_t i = 0; i < pieces; ++i) results.push_back(slice(x, axis, range_of(i, x.size(axis))));
  return results;
}

int64_t extent_to_cut(const Call& c) {
  return c.tensor("self").size(c.integer("dim", 0));
}

/// The last piece may be smaller.
Tensors split_evenly(const Call& c, int64_t size) {
  return cut_into(c, (extent_to_cut(c) - 1) / size + 1, [&](int64_t i, int64_t extent) {
    return Range{i * size, i * size + std::min(size, extent - i * size)};
  });
}

Tensors split_by_sizes(const Call& c, const Shape& sizes) {
  Shape ends{0};
  for (const int64_t size : sizes) ends.push_back(checked_add(ends.back(), size));
  return cut_into(c, std::ssize(sizes), [&](int64_t i, int64_t /*extent*/) {
    return Range{ends[i], ends[i + 1]};
  });
}

Tensors split_as_asked(const Call& c) {
  if (c.node().overload == "Tensor") return split_evenly(c, positive_integer(c, "split_size"));
  return split_by_sizes(c, c.integers(c.has("split_size") ? "split_size" : "split_sizes"));
}

Tensors split_into_chunks(const Call& c) {
  const int64_t chunks = positive_integer(c, "chunks");
  const int64_t extent = extent_to_cut(c);
  if (extent == 0)
    return cut_into(c, chunks, [](int64_t /*i*/, int64_t /*extent*/) { return Range{}; });
  return split_evenly(c, (extent - 1) / chunks + 1);
}

Tensors split_as_numpy(const Call& c) {
  if (c.has("sections")) {
    const int64_t count = positive_integer(c, "sections");
    return cut_into(c, count, [&](int64_t i, int64_t extent) {
      const auto start = [&](int64_t k) {
        return extent / count * k + std::min(k, extent % count);
      };
      return Range{start(i), start(i + 1)};
    });
  }
  Shape ends{0};
  append(ends, c.integers("indices"));
  ends.push_back(INT64_MAX);
  return cut_into(c, std::ssize(ends) - 1,
                  [&](int64_t i, int64_t extent) { return clipped(ends[i], ends[i + 1], extent); });
}

Tensors unbound(const Call& c) {
  return transformed(split_evenly(c, 1),
                     [&](const Tensor& piece) { return squeeze(piece, {c.integer("dim", 0)}); });
}

/// Joins the node's tensors, each in the shape that `prepare` gives it.
template <class Prepare>
Tensor joined(const Call& c, int64_t axis, const Prepare& prepare) {
  return concat(transformed(c.tensors("tensors"), prepare), axis);
}

Tensor stacked(const Call& c) {
  const int64_t axis = c.integer("dim", 0);
  return joined(c, axis, [&](const Tensor& x) { return unsqueeze(x, axis); });
}

Tensor stacked_horizontally(const Call& c) {
  const auto is_matrix = [](const Tensor& x) { return x.rank() > 1; };
  return joined(c, std::ranges::any_of(c.tensors("tensors"), is_matrix) ? 1 : 0,
                [](const Tensor& x) { return with_rank(x, 1); });
}

/// Repeats the whole axis, or else each of its positions.
Tensor repeated_along(const Tensor& x, int64_t axis, int64_t times, bool interleaves) {
  if (times == 1) return x;
  const auto first = static_cast<int64_t>(x.axis(axis));
  const int64_t copies = interleaves ? first + 1 : first;
  const Tensor once = unsqueeze(x, copies);
  Shape shape = once.shape();
  shape[copies] = times;
  return flatten(expand(once, shape), first, first + 1);
}

Tensor tiled(const Tensor& x, const Shape& times) {
  Tensor y = with_rank(x, times.size());
  for (int64_t i = 0; i < std::ssize(times); ++i) {
    y = repeated_along(y, i - std::ssize(times), times[i], false);
  }
  return y;
}

Tensor interleaved(const Call& c) {
  const Tensor x = c.has("dim") ? c.tensor("self") : flatten(c.tensor("self"));
  const int64_t axis = c.integer("dim", 0);
  const Tensor repeats = c.tensor("repeats");
  if (repeats.elements() == 1) return repeated_along(x, axis, c.integer("repeats"), true);
  // A place's source is the number of runs that end before it or at it.
  std::vector<double> ends = repeats.values();
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const Tensor places =
      iota(ends.empty() ? 0 : static_cast<int64_t>(std::min(ends.back(), 0x1p62)));
  const auto source = [&](double place) {
    return static_cast<double>(std::ranges::upper_bound(ends, place) - ends.begin());
  };
  return index_select(x, axis,
                      {places.shape(), transformed(places.values(), source), Scalar::integer});
}

Tensor rolled_along(const Tensor& x, int64_t axis, int64_t shift) {
  const int64_t extent = x.size(axis);
  if (extent == 0 || shift % extent == 0) return x;
  const int64_t cut = (extent - shift % extent) % extent;
  return concat({slice(x, axis, {cut, extent}), slice(x, axis, {0, cut})}, axis);
}

Tensor rolled(const Call& c) {
  const Tensor x = c.tensor("self");
  const Shape shifts = c.integers("shifts");
  const AxisList axes = c.integers("dims", Shape{});
  if (shifts.size() != std::max<size_t>(axes.size(), 1))
    throw InputError("each axis needs a shift");
  if (axes.empty()) return reshape(rolled_along(flatten(x), 0, shifts[0]), x.shape());
  Tensor y = x;
  for (size_t i = 0; i < axes.size(); ++i) y = rolled_along(y, axes[i], shifts[i]);
  return y;
}

Tensor flipped(Tensor x, const AxisList& axes) {
  for (const int64_t axis : axes) {
    x = index_select(x, axis, whole(x.size(axis) - 1) - iota(x.size(axis)));
  }
  return x;
}

Tensor turned_by_quarters(const Call& c) {
  const AxisList axes = c.integers("dims", Shape{0, 1});
  if (axes.size() != 2) throw InputError("a rotation takes two axes");
  const Tensor x = c.tensor("self");
  const int64_t quarters = c.integer("k", 1) & 3;
  if (quarters % 2 == 0) return quarters == 0 ? x : flipped(x, axes);
  return transpose(flipped(x, {axes[quarters == 1 ? 1 : 0]}), axes[0], axes[1]);
}

Tensor sliding_windows(const Call& c) {
  const Tensor x = c.tensor("self");
  const auto axis = static_cast<int64_t>(x.axis(c.integer("dimension")));
  const int64_t size = positive_integer(c, "size");
  const int64_t step = positive_integer(c, "step");
  const int64_t count = (x.size(axis) - size) / step + 1;
  const Tensor windows =
      step == size ? unflatten(slice(x, axis, {0, count * size}), axis, {count, size})
                   : index_select(x, axis, unsqueeze(iota(count) * whole(step), 1) + iota(size));
  return move_axes(windows, {axis + 1}, {-1});
}

Tensor pixels_shuffled(const Call& c) {
  const int64_t factor = positive_integer(c, "upscale_factor");
  const Tensor blocks = unflatten(c.tensor("self"), -3, {-1, factor, factor});
  return flatten(flatten(move_axes(blocks, {-4, -3}, {-3, -1}), -2), -3, -2);
}

Tensor pixels_unshuffled(const Call& c) {
  const Shape block{-1, positive_integer(c, "downscale_factor")};
  const Tensor blocks = unflatten(unflatten(c.tensor("self"), -2, block), -1, block);
  return flatten(move_axes(blocks, {-3, -1}, {-4, -3}), -5, -3);
}

Tensor channels_shuffled(const Call& c) {
  const Tensor groups = unflatten(c.tensor("self"), 1, {positive_integer(c, "groups"), -1});
  return flatten(transpose(groups, 1, 2), 1, 2);
}

/// PyTorch's strides count in its memory, which is the order of the elements only in this case.
Tensor strided_as_asked(const Call& c) {
  if (c.has("storage_offset") || !c.is_contiguous("self")) {
    throw InputError("it takes only a contiguous tensor, without an offset; or use unfold");
  }
  const Shape shape = c.integers("size");
  const Shape strides = c.integers("stride");
  if (shape.size() != strides.size()) throw InputError("each axis needs a stride");
  Tensor places = whole(0);
  for (size_t i = 0; i < shape.size(); ++i) {
    places = unsqueeze(places, -1) + iota(shape[i]) * whole(strides[i]);
  }
  return index_select(flatten(c.tensor("self")), 0, places);
}

/// As torch.atleast_3d.
Tensor as_volume(const Tensor& x) {
  return x.rank() < 3 ? unsqueeze(with_rank(x, 2), -1) : x;
}

Tensor as_columns(const Tensor& x) {
  return x.rank() < 2 ? reshape(x, {-1, 1}) : x;
}

Tensors broadcast_together(const Call& c) {
  const Tensors all = c.tensors("tensors");
  const Shape shape = broadcast_shape(all);
  return transformed(all, [&](const Tensor& x) { return expand(x, shape); });
}

Tensor unchanged(const Call& c) {
  return c.tensor("self");
}

Tensor converted(const Call& c) {
  return to(c.tensor("self"), c.result_scalar());
}

Rows reshaping_rows() {
  using C = const Call&;
  return {
      {"view", [](C c) { return reshaped_to(c, "size"); }},
      {"reshape", [](C c) { return reshaped_to(c, "shape"); }},
      {"view_as", [](C c) { return reshape(c.tensor("self"), c.tensor("other").shape()); }},
      {"flatten",
       [](C c) {
         return flatten(c.tensor("self"), c.integer("start_dim", 0), c.integer("end_dim", -1));
       }},
      {"unflatten",
       [](C c) { return unflatten(c.tensor("self"), c.integer("dim"), c.integers("sizes")); }},
      {"squeeze",
       [](C c) {
         return squeeze(c.tensor("self"), c.integers("dim", plain_order(c.tensor("self").rank())));
       }},
      {"unsqueeze", [](C c) { return unsqueeze(c.tensor("self"), c.integer("dim")); }},
      {"permute", [](C c) { return permute(c.tensor("self"), c.integers("dims")); }},
      {"transpose",
       [](C c) { return transpose(c.tensor("self"), c.integer("dim0"), c.integer("dim1")); }},
      {"swapaxes",
       [](C c) { return transpose(c.tensor("self"), c.integer("axis0"), c.integer("axis1")); }},
      {"t", [](C c) { return with_axes_reversed(c.tensor("self")); }},
      {"mT", [](C c) { return transpose(c.tensor("self"), -2, -1); }},
      {"movedim",
       [](C c) {
         return move_axes(c.tensor("self"), c.integers("source"), c.integers("destination"));
       }},
      {"expand", expanded_to_size},
      {"expand_as", [](C c) { return expand(c.tensor("self"), c.tensor("other").shape()); }},
      {"alias", unchanged},
      {"contiguous", unchanged},
      {"to", converted},
      {"type_as", converted},
      {"detach", [](C c) { return detach(c.tensor("self")); }},
  };
}

Rows cutting_rows() {
  using C = const Call&;
  return {
      {"slice", sliced_by_bounds},
      {"narrow", narrowed},
      {"select",
       [](C c) { return select(c.tensor("self"), c.integer("dim"), c.integer("index")); }},
      {"split", split_as_asked},
      {"split_with_sizes", [](C c) { return split_by_sizes(c, c.integers("split_sizes")); }},
      {"chunk", split_into_chunks},
      {"tensor_split", split_as_numpy},
      {"unbind", unbound},
      {"as_strided", strided_as_asked},
      {"unfold", sliding_windows},
      {"diagonal",
       [](C c) {
         return diagonal(c.tensor("self"), c.integer("offset", 0), c.integer("dim1", 0),
                         c.integer("dim2", 1));
       }},
  };
}

Rows copying_rows() {
  using C = const Call&;
  return {
      {"clone", unchanged},
      {"_to_copy", converted},
      {"_unsafe_view", [](C c) { return reshaped_to(c, "size"); }},
      {"broadcast_tensors", broadcast_together},
      {"cat", [](C c) { return concat(c.tensors("tensors"), c.integer("dim", 0)); }},
      {"stack", stacked},
      {"hstack", stacked_horizontally},
      {"vstack", [](C c) { return joined(c, 0, [](const Tensor& x) { return with_rank(x, 2); }); }},
      {"dstack", [](C c) { return joined(c, 2, as_volume); }},
      {"column_stack", [](C c) { return joined(c, 1, as_columns); }},
      {"fliplr", [](C c) { return flipped(c.tensor("self"), {1}); }},
      {"flipud", [](C c) { return flipped(c.tensor("self"), {0}); }},
      {"repeat", [](C c) { return tiled(c.tensor("self"), c.integers("repeats")); }},
      {"tile", [](C c) { return tiled(c.tensor("self"), c.integers("dims")); }},
      {"repeat_interleave", interleaved},
      {"roll", rolled},
      {"flip", [](C c) { return flipped(c.tensor("self"), c.integers("dims")); }},
      {"rot90", turned_by_quarters},
      {"pixel_shuffle", pixels_shuffled},
      {"pixel_unshuffle", pixels_unshuffled},
      {"channel_shuffle", channels_shuffled},
  };
}

}  // namespace

Rows view_rows() {
  Rows rows = reshaping_rows();
  append(rows, cutting_rows());
  for (Row& row : rows) row.kind = Row::Kind::view;
  append(rows, copying_rows());
  return with_aliases(rows, {{"reshape_as", "view_as"},
                             {"ravel", "flatten"},
                             {"swapdims", "transpose"},
                             {"numpy_T", "t"},
                             {"matrix_H", "t"},
                             {"mH", "mT"},
                             {"moveaxis", "movedim"},
                             {"broadcast_to", "expand"},
                             {"lift_fresh_copy", "clone"},
                             {"concat", "cat"},
                             {"concatenate", "cat"}});
}

}  // namespace convoy::aten
