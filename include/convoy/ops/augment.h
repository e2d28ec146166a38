// Random changes to images, as torchvision defines them. None has a gradient.
#pragma once

#include <optional>

#include "convoy/graph/op.h"

namespace convoy::ops {

/// What an amount is drawn from, uniformly.
struct Interval {
  double low = 0;
  double high = 0;
};

struct ResizedCrop {
  Shape size;                ///< The output's height and width.
  Interval scale;            ///< The box's share of the stored area.
  Interval ratio;            ///< Its width over its height; uniform in the logarithm.
  double eval_fraction = 1;  ///< Evaluation shows this share of the largest such box's sides.
  bool flip = false;
  uint64_t key = 0;
};

/// (stored 2-D images, optional step info) -> floats, with integer pixels scaled to 0..1. Without
/// step info it shows the centre. Throws InputError if no box that it could draw fits.
OpPtr resized_crop(const ResizedCrop& crop);

struct Rotation {
  Interval degrees;       ///< Anticlockwise.
  bool bilinear = false;  ///< Otherwise it takes the nearest pixel.
  uint64_t key = 0;
};

/// (2-D float images, step info) -> the same shape.
OpPtr rotate(const Rotation& rotation);

/// An adjustment without an interval is left out.
struct ColourJitter {
  std::optional<Interval> brightness;  ///< A factor, as are the next two.
  std::optional<Interval> contrast;
  std::optional<Interval> saturation;  ///< Needs RGB, as does hue.
  std::optional<Interval> hue;         ///< In turns, from -0.5 to 0.5.
  double white = 1;
  uint64_t key = 0;
};

/// (grey or RGB float images or volumes, step info) -> the same shape.
OpPtr jitter_colours(const ColourJitter& jitter);

}  // namespace convoy::ops
