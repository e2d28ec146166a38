#include "strided_copy.h"

#include "convoy/base/error.h"
#include "convoy/kernels/elementwise.h"

namespace convoy::ops {
namespace {

using kernels::CopyAxis;

template <class Word>
void emit_plain_copy(CommandList& list, const Word* x, Word* y, const CopyAxes& axes) {
  using Kernel =
      std::conditional_t<sizeof(Word) == 2, kernels::StridedCopyHalves, kernels::StridedCopy>;
  for_each_grid(axes, [&](const CopyGrid& grid) {
    list.map(
        Kernel{moved_on(x, grid.first.from), moved_on(y, grid.first.to), grid.axes, axes.back()},
        grid.rows, axes.back().extent);
  });
}

/// Transposes in blocks where x and y have their adjacent elements along different axes.
template <class Word>
void emit_words(CommandList& list, const Word* x, Word* y, CopyAxes axes) {
  constexpr int64_t depth = kernels::transpose_depth;
  const CopyAxis column = axes.back();
  const auto adjacent = std::ranges::find(axes, 1, &CopyAxis::from);
  if (column.from <= 1 || column.to != 1 || adjacent == axes.end() || adjacent->extent < depth) {
    return emit_plain_copy(list, x, y, axes);
  }
  const CopyAxis line = *adjacent;
  axes.erase(adjacent);
  CopyAxis& blocks = *axes.insert(axes.end() - 1, {line.extent / depth, depth, depth * line.to});
  for_each_grid(axes, [&](const CopyGrid& grid) {
    list.map(
        kernels::BlockedTranspose<Word>{moved_on(x, grid.first.from), moved_on(y, grid.first.to),
                                        grid.axes, column.from, line.to},
        grid.rows, column.extent, depth);
  });
  const int64_t done = blocks.extent * depth;
  if (done == line.extent) return;
  blocks = {line.extent - done, 1, line.to};
  emit_plain_copy(list, moved_on(x, done), moved_on(y, done * line.to), axes);
}

/// The axes of a copy of 16-bit elements in pairs, if all runs start and end at whole pairs.
std::optional<CopyAxes> in_pairs(CopyAxes axes) {
  CopyAxis& column = axes.back();
  if (column.from != 1 || column.to != 1 || column.extent % 2 != 0) return std::nullopt;
  column.extent /= 2;
  for (CopyAxis& axis : std::span(axes).first(axes.size() - 1)) {
    if (axis.from % 2 != 0 || axis.to % 2 != 0) return std::nullopt;
    axis = {axis.extent, axis.from / 2, axis.to / 2};
  }
  return axes;
}

}  // namespace

CopyAxes copy_axes(const StridedView& from, const StridedView& to) {
  const auto joint = joint_strides({from.loops(), to.loops()});
  ensure(joint.has_value(), "one side of a copy is dense");
  if (joint->empty()) return {{1, 1, 1}};
  return transformed(*joint, [](const JointStride& loop) {
    return CopyAxis{loop.extent, loop.steps[0], loop.steps[1]};
  });
}

void for_each_grid(const CopyAxes& axes, const std::function<void(const CopyGrid&)>& emit) {
  CopyGrid grid;
  CopyAxes outer(axes.begin(), axes.end() - 1);
  for (; !outer.empty() && grid.axes.count < kernels::RowAxes::most; outer.pop_back()) {
    grid.axes.axis[grid.axes.count++] = outer.back();
    grid.rows *= outer.back().extent;
  }
  const int64_t launches = element_count(transformed(outer, &CopyAxis::extent));
  for (int64_t launch = 0; launch < launches; ++launch) {
    grid.first = {};
    int64_t rest = launch;
    for (const CopyAxis& axis : outer) {
      grid.first.from += rest % axis.extent * axis.from;
      grid.first.to += rest % axis.extent * axis.to;
      rest /= axis.extent;
    }
    emit(grid);
  }
}

void emit_copy(CommandList& list, DType type, const void* x, const StridedView& from, void* y,
               const StridedView& to) {
  x = advanced(x, from.offset, type);
  y = advanced(y, to.offset, type);
  const CopyAxes axes = copy_axes(from, to);
  const auto starts = reinterpret_cast<uintptr_t>(x) | reinterpret_cast<uintptr_t>(y);
  const auto as_floats =
      size_of(type) == 4 ? axes : (starts % 4 == 0 ? in_pairs(axes) : std::nullopt);
  if (as_floats) {
    emit_words(list, static_cast<const float*>(x), static_cast<float*>(y), *as_floats);
  } else {
    emit_words(list, static_cast<const uint16_t*>(x), static_cast<uint16_t*>(y), axes);
  }
}

void emit_zeros(CommandList& list, const TensorType& type, void* y) {
  if (type.bytes() % 4 == 0) {
    list.map(kernels::Fill{0, static_cast<float*>(y)}, 1, type.bytes() / 4);
  } else {
    emit_plain_copy<uint16_t>(list, nullptr, static_cast<uint16_t*>(y), {{type.elements(), 0, 1}});
  }
}

}  // namespace convoy::ops
