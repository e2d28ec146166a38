// How a dataset's mask files showed its classes, so that predicted masks can do the same.
#pragma once

#include <span>

#include "convoy/base/tree.h"
#include "convoy/io/image/resize.h"

namespace convoy {

/// Each list has an item for each class, or is empty. With both, the values are palette indices.
/// With neither, a class is shown by its number.
struct MaskStyle {
  std::vector<int64_t> values;
  std::vector<PackedColour> colours;

  /// From a dataset's record, which may be null. Throws InputError.
  static MaskStyle from_record(const Tree& record);
  void add_to(Tree& record) const;
};

/// "#ff8000", or "transparent".
std::string colour_name(PackedColour colour);

/// What a file format can hold.
enum class MaskColours { none, rgb, palette_and_alpha };

/// The pixels of a mask file with these `classes`, in the narrowest type. Of `format`, only the
/// extents count.
Image drawn_mask(ImageFormat format, std::span<const uint16_t> classes, const MaskStyle& style,
                 MaskColours possible);

}  // namespace convoy
