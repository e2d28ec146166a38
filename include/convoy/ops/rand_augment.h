// RandAugment, as torchvision defines it for float images. It has no gradient.
#pragma once

#include "convoy/graph/op.h"

namespace convoy::ops {

struct RandAugment {
  double strength = 0;    ///< The magnitude, as a share of the largest.
  bool bilinear = false;  ///< Otherwise a moved image takes the nearest pixel.
  double white = 1;
  uint64_t key = 0;
};

/// (grey or RGB 2-D float images, step info) -> the same shape, after one operation on each image.
/// Each `round` has draws of its own.
OpPtr rand_augment(const RandAugment& options, int64_t round);

}  // namespace convoy::ops
