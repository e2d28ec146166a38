// Random erasing, as torchvision defines it. It has no gradient.
#pragma once

#include "convoy/ops/augment.h"

namespace convoy::ops {

struct Erasing {
  double probability = 1;
  Interval scale;               ///< The rectangle's share of the area.
  Interval ratio;               ///< Its height over its width; uniform in the logarithm.
  std::optional<double> value;  ///< Without one, each element gets a standard normal number.
  uint64_t key = 0;
  uint64_t noise_key = 0;
};

/// (float images or volumes, step info) -> the same shape. A volume loses the same rectangle in
/// each slice, and a signal a stretch whose share is `scale`. Throws InputError if no rectangle
/// that it could draw fits.
OpPtr erase(const Erasing& erasing);

}  // namespace convoy::ops
