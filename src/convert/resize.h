#pragma once

#include "image.h"

namespace convoy {

struct Region {
  Range lines;
  Range columns;
};

/// Scales `region` of `image` with an antialiased bilinear filter, on the values as they are
/// stored.
Image resize(const Image& image, const Region& region, int64_t height, int64_t width);

}  // namespace convoy
