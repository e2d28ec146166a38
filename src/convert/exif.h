#pragma once

#include <string_view>

namespace convoy {

/// The orientation (1 to 8) in an EXIF block, which starts with a TIFF header. As in image viewers,
/// a missing, damaged or out-of-range value means 1, upright.
int exif_orientation(std::string_view exif);

}  // namespace convoy
