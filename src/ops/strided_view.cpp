#include "strided_view.h"

#include <algorithm>

#include "convoy/base/lists.h"

namespace convoy::ops {
namespace {

/// Removes the innermost `extent` positions from the last loop, which they must divide.
Stride take_inner(Strides& loops, int64_t extent) {
  const Stride whole = loops.back();
  loops.pop_back();
  if (whole.extent > extent) loops.push_back({whole.extent / extent, whole.step * extent});
  return {extent, whole.step};
}

}  // namespace

Strides coalesced(const Strides& loops) {
  Strides joined;
  for (const Stride& loop : loops) {
    if (loop.extent == 1) continue;
    if (!joined.empty() && joined.back().step == loop.extent * loop.step) {
      joined.back() = {joined.back().extent * loop.extent, loop.step};
    } else {
      joined.push_back(loop);
    }
  }
  return joined;
}

std::optional<std::vector<JointStride>> joint_strides(std::vector<Strides> tensors) {
  for (Strides& loops : tensors) loops = coalesced(loops);
  std::vector<JointStride> joint;
  while (!tensors[0].empty()) {
    JointStride next{INT64_MAX};
    for (const Strides& loops : tensors) next.extent = std::min(next.extent, loops.back().extent);
    for (Strides& loops : tensors) {
      if (loops.back().extent % next.extent != 0) return std::nullopt;
      next.steps.push_back(take_inner(loops, next.extent).step);
    }
    joint.insert(joint.begin(), next);
  }
  return joint;
}

StridedView StridedView::dense(const Shape& shape) {
  StridedView view;
  int64_t step = element_count(shape);
  for (const int64_t extent : shape) {
    step /= extent;
    view.axes.push_back(coalesced({{extent, step}}));
  }
  return view;
}

Strides StridedView::loops() const {
  Strides all;
  for (const Strides& axis : axes) append(all, axis);
  return coalesced(all);
}

bool StridedView::is_contiguous() const {
  const Strides all = loops();
  return all.empty() || (all.size() == 1 && all[0].step == 1);
}

std::optional<StridedView> StridedView::reshaped(const Shape& shape) const {
  Strides left = loops();
  StridedView view{std::vector<Strides>(shape.size()), offset};
  for (size_t i = shape.size(); i-- > 0;) {
    for (int64_t wanted = shape[i]; wanted > 1;) {
      const int64_t extent = std::min(wanted, left.back().extent);
      if (std::max(wanted, left.back().extent) % extent != 0) return std::nullopt;
      view.axes[i].insert(view.axes[i].begin(), take_inner(left, extent));
      wanted /= extent;
    }
  }
  return view;
}

std::optional<StridedView> StridedView::sliced(size_t axis, Range part, int64_t step) const {
  if (axes[axis].size() > 1) return std::nullopt;
  StridedView view = *this;
  if (axes[axis].empty()) return view;
  const int64_t whole_step = axes[axis][0].step;
  view.offset += part.begin * whole_step;
  view.axes[axis] = coalesced({{ceil_div(part.size(), step), step * whole_step}});
  return view;
}

StridedView StridedView::expanded(const Shape& shape) const {
  StridedView view = *this;
  view.axes.insert(view.axes.begin(), shape.size() - axes.size(), {});
  for (size_t i = 0; i < shape.size(); ++i) {
    if (view.axes[i].empty()) view.axes[i] = coalesced({{shape[i], 0}});
  }
  return view;
}

StridedView StridedView::transposed() const {
  return with_last(axes.size() - 2);
}

StridedView StridedView::with_last(size_t axis) const {
  StridedView view = *this;
  const auto moved = view.axes.begin() + static_cast<int64_t>(axis);
  std::rotate(moved, moved + 1, view.axes.end());
  return view;
}

std::optional<StridedView> StridedView::inverted(const Shape& shape) const {
  const Strides own = loops();
  std::vector<std::pair<Stride, int64_t>> with_dense_steps;
  int64_t elements = 1;
  for (auto loop = own.rbegin(); loop != own.rend(); elements *= loop->extent, ++loop) {
    with_dense_steps.emplace_back(*loop, elements);
  }
  if (elements != element_count(shape)) return std::nullopt;
  std::ranges::sort(with_dense_steps, {}, [](const auto& both) { return both.first.step; });
  Strides inverse;
  int64_t covered = 1;
  for (const auto& [loop, dense_step] : with_dense_steps) {
    if (loop.step != covered) return std::nullopt;
    covered *= loop.extent;
    inverse.insert(inverse.begin(), {loop.extent, dense_step});
  }
  return StridedView{{inverse}}.reshaped(shape);
}

}  // namespace convoy::ops
