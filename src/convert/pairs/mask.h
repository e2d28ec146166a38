// Reads one mask file, in any of the forms in which people save them.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "convoy/io/image/image.h"

namespace convoy {

/// One thing that a mask's pixels hold. A grey level has a number and a colour, a palette's entry
/// has its index and a colour, and any other colour has no number.
struct MaskLevel {
  std::optional<int64_t> number;
  std::optional<PackedColour> colour;  ///< A number outside 0..255 has none.

  bool operator<(const MaskLevel& other) const {
    return std::tie(number, colour) < std::tie(other.number, other.colour);
  }
};

struct MaskArea {
  int64_t pixels = 0;
  int64_t inner_pixels = 0;  ///< Those that are like their neighbours to the right and below.

  void add(const MaskArea& other);

  /// Whether it has hardly any width, like the shades that blurring leaves along an edge.
  bool is_thin() const { return 4 * inner_pixels < pixels; }
};

/// All that a mask holds, but not where.
struct MaskContent {
  std::vector<MaskLevel> levels;
  std::vector<MaskArea> areas;  ///< One for each level.
  std::vector<PackedColour> palette;
  bool was_thresholded = false;  ///< Whether it is a JPEG that was made black and white again.
};

struct Mask {
  ImageOutline outline;
  MaskContent content;
  std::vector<uint16_t> pixels;  ///< Indices into the content's levels.
};

struct MaskReading {
  int orientation = 1;      ///< An EXIF orientation to undo, as if the file had it.
  bool as_classes = false;  ///< Takes a JPEG's values as they are.
};

/// Throws InputError with only the cause.
Mask read_mask(std::string_view file, const MaskReading& reading);

}  // namespace convoy
