// Shape rules that several ops share.
#pragma once

#include "convoy/device/command.h"
#include "convoy/ops/ops.h"

namespace convoy::ops {

/// A sample's shape, for messages: the batch axis would only confuse.
std::string format_sample(const TensorType& type);

TensorType with_columns(TensorType type, int64_t columns);

/// A tensor as [outer, one of its axes, inner].
struct AxisView {
  AxisView(const TensorType& type, size_t axis);

  int64_t outer;
  int64_t extent;
  int64_t inner;
};

/// Throws InputError unless `x` holds signals, images or volumes.
void require_spatial(const TensorType& x);

/// Throws InputError unless all positions of `x` can be counted in 31 bits.
void require_few_positions(const TensorType& x);

/// The depth, height and width of images or volumes. An image has depth 1.
Shape volume_of(const TensorType& x);

/// For Op::attributes(), as in "dh".
std::string letters_of(const Axes& axes);

/// For Op::attributes(). It leaves out a dilation of 1, and a single group.
Attributes attributes_of(const Window& window, int64_t groups = 1);

/// Slides `window` over `x`. Throws InputError when it does not fit.
std::vector<WindowAxis> slide(const Window& window, const TensorType& x);

}  // namespace convoy::ops
