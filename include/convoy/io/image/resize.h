// Scaling, cropping and padding of images and volumes.
#pragma once

#include "convoy/io/image/image.h"

namespace convoy {

/// Depth, height and width. An image has the depth 1.
using Extents = std::array<int64_t, 3>;

Extents extents_of(const ImageFormat& format);

/// Scales the centred `part` of `image` with an antialiased bilinear filter, on the values as they
/// are stored.
Image resized(const Image& image, const Extents& part, const Extents& size);

/// Keeps the centre of `image`, and cuts it or pads it with `fill` on each axis.
Image centred(Image image, const Extents& size, float fill);

/// `resized` keeps a filter for each size that it has met, up to some 20 MiB.
void forget_resizing_filters();

}  // namespace convoy
