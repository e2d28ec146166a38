// Where a tensor's elements lie in another tensor's memory.
#pragma once

#include <optional>

#include "convoy/base/shape.h"

namespace convoy::ops {

/// So many positions, so many elements apart.
struct Stride {
  int64_t extent;
  int64_t step;
};

/// Nested loops, outermost first. None has extent 1, so a single element has none.
using Strides = std::vector<Stride>;

/// The same loops, with neighbours joined wherever they make one even run.
Strides coalesced(const Strides& loops);

/// Loops that go through several tensors at once.
struct JointStride {
  int64_t extent;
  Shape steps;  ///< One for each tensor.
};

/// Returns the fewest loops that pair up the elements of equally large tensors, or nothing if one
/// tensor's loop ends in the middle of another's.
std::optional<std::vector<JointStride>> joint_strides(std::vector<Strides> tensors);

struct StridedView {
  /// An axis has several loops where a reshape merged axes that lie apart.
  std::vector<Strides> axes;
  int64_t offset = 0;

  static StridedView dense(const Shape& shape);

  /// All axes' loops, coalesced.
  Strides loops() const;
  bool is_contiguous() const;

  /// Nothing if an axis would end in the middle of a loop.
  std::optional<StridedView> reshaped(const Shape& shape) const;
  /// Nothing if the axis has several loops.
  std::optional<StridedView> sliced(size_t axis, Range part, int64_t step) const;
  /// `shape` is one that this broadcasts to.
  StridedView expanded(const Shape& shape) const;
  /// With the last two axes swapped.
  StridedView transposed() const;
  /// With one axis moved to the end.
  StridedView with_last(size_t axis) const;

  /// If this view has each element of a dense tensor of `shape` once, returns where that tensor's
  /// elements lie in a dense copy of the view.
  std::optional<StridedView> inverted(const Shape& shape) const;
};

}  // namespace convoy::ops
