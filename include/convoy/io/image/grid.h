// Showing samples: as pictures, and side by side in a grid.
#pragma once

#include <functional>
#include <span>

#include "convoy/base/picture.h"
#include "convoy/io/image/image.h"

namespace convoy {

/// The first `channels` of a sample, whose `shape` is H,W,C or D,H,W,C. Of a volume it takes the
/// middle slice. value_at() gives the sample's values by their index.
Picture middle_slice(const Shape& shape, int64_t channels,
                     const std::function<float(int64_t)>& value_at);

/// Maps values from 0 to 1 onto the levels from 0 to 255, and clips the rest. With `stretch`, it
/// maps the lowest value in all the `pictures` to 0 instead, and the highest to 255.
void scale_to_levels(std::span<Picture> pictures, bool stretch);

/// 8-bit tiles of one size, in lines and columns on white, with a gap around each.
class PictureGrid {
 public:
  PictureGrid(const ImageFormat& tile, int64_t lines, int64_t columns);

  /// The size of such a grid, without making one.
  static ImageFormat format_for(const ImageFormat& tile, int64_t lines, int64_t columns);

  void put(const Image& tile, int64_t line, int64_t column);
  const Image& image() const { return image_; }

 private:
  Image image_;
};

}  // namespace convoy
