#pragma once

#include <string_view>

namespace convoy {

constexpr std::string_view exif_prefix{"Exif\0\0", 6};

/// The orientation (1 to 8) in an EXIF block, with or without that prefix. As in image viewers,
/// a missing, damaged or out-of-range value means 1, upright.
int exif_orientation(std::string_view exif);

}  // namespace convoy
