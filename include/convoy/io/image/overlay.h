// Showing a mask on its image.
#pragma once

#include <span>

#include "convoy/base/picture.h"
#include "convoy/io/image/image.h"

namespace convoy {

/// In an overlay's classes, a pixel that has none.
constexpr uint16_t unlabelled_pixel = UINT16_MAX;

/// The colour in which overlays show a class above 0, as for a legend. Colours repeat after twelve.
PackedColour overlay_colour(int64_t class_number);

/// The picture in colour, with each class above 0 tinted and outlined, and unlabelled pixels
/// hatched. `picture` is grey or RGB, and `classes` has a number for each of its pixels. Outlines
/// are one pixel wide, so both should have the size at which they will be seen.
Picture overlaid(const Picture& picture, std::span<const uint16_t> classes);

}  // namespace convoy
