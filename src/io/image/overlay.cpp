#include "convoy/io/image/overlay.h"

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr float tint_opacity = 0.3F;
constexpr float outline_opacity = 0.9F;
constexpr float hatching_opacity = 0.7F;
constexpr int64_t hatching_period = 4;

bool is_on_outline(const Picture& picture, std::span<const uint16_t> classes, int64_t y,
                   int64_t x) {
  const int64_t pixel = y * picture.width + x;
  const auto differs = [&](int64_t step) { return classes[pixel + step] != classes[pixel]; };
  return (x > 0 && differs(-1)) || (x + 1 < picture.width && differs(1)) ||
         (y > 0 && differs(-picture.width)) || (y + 1 < picture.height && differs(picture.width));
}

float overlay_opacity(const Picture& picture, std::span<const uint16_t> classes, int64_t y,
                      int64_t x) {
  const uint16_t number = classes[y * picture.width + x];
  if (number == 0) return 0;
  if (number == unlabelled_pixel) return (x + y) % hatching_period == 0 ? hatching_opacity : 0;
  return is_on_outline(picture, classes, y, x) ? outline_opacity : tint_opacity;
}

}  // namespace

PackedColour overlay_colour(int64_t class_number) {
  // The first ones stay apart for people who cannot tell red from green.
  constexpr std::array<PackedColour, 12> colours{0xff8c00, 0x1e90ff, 0xff3cc8, 0x00dcb4,
                                                 0xffe600, 0x9650ff, 0xe61e1e, 0x50dc1e,
                                                 0x78e6ff, 0xffb4b4, 0x96641e, 0x007878};
  return colours[(class_number + colours.size() - 1) % colours.size()];
}

Picture overlaid(const Picture& picture, std::span<const uint16_t> classes) {
  ensure(std::ssize(classes) == picture.height * picture.width, "each pixel has a class");
  Picture result{picture.height, picture.width, 3};
  result.values.reserve(3 * classes.size());
  for (int64_t pixel = 0; pixel < std::ssize(classes); ++pixel) {
    const uint16_t number = classes[pixel];
    const float opacity =
        overlay_opacity(picture, classes, pixel / picture.width, pixel % picture.width);
    const auto colour =
        bytes_of_colour(number == unlabelled_pixel ? 0xffffff : overlay_colour(number));
    for (int64_t channel = 0; channel < 3; ++channel) {
      const float below = picture.values[pixel * picture.channels + channel % picture.channels];
      result.values.push_back(below + opacity * (static_cast<float>(colour[channel]) - below));
    }
  }
  return result;
}

}  // namespace convoy
