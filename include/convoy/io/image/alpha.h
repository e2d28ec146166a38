// What becomes of an image's transparency.
#pragma once

#include <string>
#include <string_view>

#include "convoy/io/image/image.h"

namespace convoy {

inline const std::vector<std::string> alpha_rules{"white", "black", "drop", "keep"};

/// Whether any pixel is less than opaque, so that the rule makes a difference.
bool has_transparency(const Image& image);

/// Gives an image that has no transparency, by one of these `rule`s:
///
///     "white", "black"   Blends it over that background, on the values as they are stored.
///     "drop"             Leaves the alpha channel out, which shows what transparent pixels hide.
///     "keep"             Makes alpha a channel like any other.
///
/// Blending throws InputError, with only the cause, where alpha evidently holds data.
Image without_alpha(Image image, std::string_view rule);

}  // namespace convoy
