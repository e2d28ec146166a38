// The order of a stored array's axes, and the way from there to channels last.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>

#include "convoy/base/shape.h"

namespace convoy {

/// "nc", "nhw", "nhwc", "nchw", "ndhwc" or "ncdhw", going by the shape alone; empty where it does
/// not tell.
std::string evident_layout(const Shape& stored);

/// Whether it is N x L x C or N x C x L, with far too few channels for the side of an image.
bool looks_like_signals(const Shape& stored);

/// "nwc" or "ncw" for an array of three axes, whose channels are the shorter of the last two.
std::string signal_layout_of(const Shape& stored);

class AxisOrder {
 public:
  /// `layout` has a letter for each axis: n, h and w, and d and c where there are such. Signals
  /// have no h, and features only n and c. "nhwc" and "nchw" also stand for the same with a depth.
  /// Throws InputError with only the cause.
  AxisOrder(const Shape& stored, std::string layout);

  size_t sample_axis() const { return axes_[0]; }

  /// The stored axis of n, d, h, w and c, or std::string::npos for one that is absent.
  const std::array<size_t, 5>& stored_axes() const { return axes_; }

  /// F, or L,C, or H,W,C, or D,H,W,C.
  const Shape& image_shape() const { return image_shape_; }

  /// Whether the values are in that order already.
  bool is_plain() const { return is_plain_; }

  /// Whether they are but for the channels' place.
  bool keeps_positions() const {
    const auto comes_first = [&](size_t i) {
      return axes_[i] == std::string::npos || axes_[i] < axes_[i + 1];
    };
    return axes_[0] == 0 && comes_first(1) && comes_first(2);
  }

  /// The order of masks or maps that go with these images, with or without a channel axis. It is
  /// the images' own, unless only another one gives them the images' proportions. Nothing for an
  /// array that has no positions.
  std::optional<AxisOrder> order_of_maps(const Shape& stored) const;

  /// Whether such maps have the images' proportions.
  bool lines_up_with(const AxisOrder& maps) const;

  /// `stored` holds `rows` rows in the stored order of axes.
  void reorder(const std::byte* stored, int64_t rows, int64_t value_bytes, std::byte* images) const;

 private:
  Shape stored_;
  std::string layout_with_channels_;
  std::array<size_t, 5> axes_{};  // The stored axis of n, d, h, w and c, or npos if it is absent.
  Shape image_shape_;
  bool is_plain_ = true;
};

}  // namespace convoy
