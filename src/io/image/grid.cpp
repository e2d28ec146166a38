#include "convoy/io/image/grid.h"

#include <cmath>

namespace convoy {

constexpr int64_t tile_gap = 2;

Picture middle_slice(const Shape& shape, int64_t channels,
                     const std::function<float(int64_t)>& value_at) {
  const ImageFormat sample = format_of_shape(shape, DType::f32);
  Picture slice{sample.height, sample.width, channels};
  const int64_t pixels = sample.height * sample.width;
  const int64_t first = sample.depth / 2 * pixels;
  for (int64_t pixel = first; pixel < first + pixels; ++pixel) {
    for (int64_t c = 0; c < channels; ++c)
      slice.values.push_back(value_at(pixel * sample.channels + c));
  }
  return slice;
}

void scale_to_levels(std::span<Picture> pictures, bool stretch) {
  float black = stretch ? INFINITY : 0;
  float white = stretch ? -INFINITY : 1;
  for (size_t i = 0; stretch && i < pictures.size(); ++i) {
    black = std::min(black, std::ranges::min(pictures[i].values));
    white = std::max(white, std::ranges::max(pictures[i].values));
  }
  for (Picture& picture : pictures) {
    for (float& value : picture.values) {
      const float share = (value - black) / (white - black);
      value = std::isnan(share) ? 0 : std::clamp(share, 0.0F, 1.0F) * 255;
    }
  }
}

PictureGrid::PictureGrid(const ImageFormat& tile, int64_t lines, int64_t columns)
    : image_(format_for(tile, lines, columns)) {
  std::ranges::fill(image_.bytes, 255);
}

ImageFormat PictureGrid::format_for(const ImageFormat& tile, int64_t lines, int64_t columns) {
  return {tile_gap + lines * (tile.height + tile_gap), tile_gap + columns * (tile.width + tile_gap),
          tile.channels};
}

void PictureGrid::put(const Image& tile, int64_t line, int64_t column) {
  const ImageFormat before = format_for(tile.format, line, column);
  for (int64_t y = 0; y < tile.format.height; ++y) {
    std::copy_n(tile.at(y, 0), tile.format.line_bytes(),
                image_.at(before.height + y, before.width));
  }
}

}  // namespace convoy
