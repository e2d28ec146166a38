// Random changes to images and volumes. None has a gradient.
#pragma once

#include <optional>

#include "convoy/ops/ops.h"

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
/// The rows and the columns of images[sample, height, width, channel] that it shows then.
std::array<Range, 2> evaluation_box(const Shape& images, const Shape& size, double eval_fraction);

/// A rotation or a scaling, which each sample gets with some probability.
struct Movement {
  Interval amount;
  double probability = 1;
  Axes axes{};
  uint64_t key = 0;
};

struct Warp {
  /// An angle in degrees is drawn for each of its axes. About the depth, it is anticlockwise.
  std::optional<Movement> rotation;
  std::optional<Movement> scaling;  ///< One factor serves all its axes, and magnifies if above 1.
  bool is_linear = false;           ///< Otherwise it takes the nearest position.
  float outside = 0;                ///< The value that comes into view from beyond the edges.
};

/// (float images or volumes, step info) -> the same shape, turned and scaled about the centre. A
/// sample that draws neither keeps its bits.
OpPtr warp(const Warp& warp);

/// An amount that each sample draws with some probability. The other samples keep their bits.
struct IntensityChange {
  Interval amount;
  double probability = 1;
  uint64_t key = 0;
};

/// (floats, step info) -> those plus normal noise, whose numbers are drawn with `values_key`.
OpPtr add_noise(const IntensityChange& deviation, uint64_t values_key);

/// (floats, step info) -> those with a gamma curve that keeps the lowest and the highest value of
/// each sample's channel. Exponents below 1 are as likely as those above, if the interval has both.
OpPtr adjust_gamma(const IntensityChange& exponent);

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
