// The [data.augment] table.
#pragma once

#include "convoy/base/shape.h"

namespace convoy {

struct AugmentSpec {
  Shape crop;  ///< Empty: the images' own size. Else one value, or one per axis.
  int64_t crop_padding = 0;
  bool flip = false;
};

}  // namespace convoy
