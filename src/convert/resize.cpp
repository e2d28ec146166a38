#include "resize.h"

#include <algorithm>
#include <new>

#define STB_IMAGE_RESIZE_IMPLEMENTATION
#if __has_include(<stb_image_resize2.h>)
#include <stb_image_resize2.h>
#else
#include <stb_image_resize.h>
#endif

namespace convoy {
namespace {

/// Pixels as stb takes them. The pixel limit keeps these numbers within int.
struct Plane {
  int width;
  int height;
  int line_bytes;
};

Plane plane_of(int64_t width, int64_t height, const ImageFormat& format) {
  return {static_cast<int>(width), static_cast<int>(height), static_cast<int>(format.line_bytes())};
}

/// False when memory runs out.
bool scale(const uint8_t* source, Plane from, Image& result) {
  const ImageFormat& format = result.format;
  const Plane to = plane_of(format.width, format.height, format);
  const stbir_datatype type = format.type == DType::u8 ? STBIR_TYPE_UINT8 : STBIR_TYPE_UINT16;
#if __has_include(<stb_image_resize2.h>)
  return stbir_resize(source, from.width, from.height, from.line_bytes, result.bytes.data(),
                      to.width, to.height, to.line_bytes,
                      format.channels == 1 ? STBIR_1CHANNEL : STBIR_RGB, type, STBIR_EDGE_CLAMP,
                      STBIR_FILTER_TRIANGLE) != nullptr;
#else
  return stbir_resize(source, from.width, from.height, from.line_bytes, result.bytes.data(),
                      to.width, to.height, to.line_bytes, type, static_cast<int>(format.channels),
                      STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP,
                      STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR,
                      nullptr) != 0;
#endif
}

}  // namespace

Image resize(const Image& image, const Region& region, int64_t height, int64_t width) {
  Image result({height, width, image.format.channels, image.format.type});
  const int64_t top = region.lines.begin;
  const int64_t left = region.columns.begin;
  if (region.lines.size() == height && region.columns.size() == width) {
    for (int64_t y = 0; y < height; ++y) {
      std::copy_n(image.at(top + y, left), result.format.line_bytes(), result.at(y, 0));
    }
    return result;
  }
  const Plane from = plane_of(region.columns.size(), region.lines.size(), image.format);
  if (!scale(image.at(top, left), from, result)) throw std::bad_alloc();
  return result;
}

}  // namespace convoy
