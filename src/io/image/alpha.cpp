#include "convoy/io/image/alpha.h"

#include <cstring>

#include "convoy/base/error.h"
#include "convoy/io/unaligned.h"

namespace convoy {
namespace {

/// What blending has met, which shows whether it lost the image's content.
struct BlendFindings {
  double least_opacity = 1;
  double most_opacity = 0;
  bool has_foreground = false;
};

/// `result` has all channels of `image` but alpha.
template <class Value>
BlendFindings blend_pixels(const Image& image, double background, Image& result) {
  const AlphaChannel alpha = image.alpha.value();
  const int64_t channels = image.format.channels;
  const auto value_at = [&](int64_t index) {
    return static_cast<double>(load_unaligned<Value>(image.bytes.data(), index));
  };
  BlendFindings findings;
  uint8_t* to = result.bytes.data();
  for (int64_t pixel = 0, end = image.format.values(); pixel < end; pixel += channels) {
    const double opacity = std::clamp(value_at(pixel + alpha.index) / alpha.opaque, 0.0, 1.0);
    findings.least_opacity = std::min(findings.least_opacity, opacity);
    findings.most_opacity = std::max(findings.most_opacity, opacity);
    const double weight = alpha.is_premultiplied ? 1 : opacity;
    for (int64_t channel = 0; channel < channels; ++channel) {
      if (channel == alpha.index) continue;
      double blend = value_at(pixel + channel) * weight + background * (1 - opacity);
      if constexpr (std::is_integral_v<Value>) blend = std::min<double>(blend, alpha.opaque) + 0.5;
      const auto value = static_cast<Value>(blend);
      findings.has_foreground = findings.has_foreground || value != background;
      std::memcpy(to, &value, sizeof value);
      to += sizeof value;
    }
  }
  return findings;
}

void blend_into(const Image& image, double background, Image& result) {
  const DType type = image.format.type;
  const BlendFindings findings =
      (type == DType::u8    ? blend_pixels<uint8_t>
       : type == DType::u16 ? blend_pixels<uint16_t>
                            : blend_pixels<float>)(image, background, result);
  // A sensor's values seldom fill 16 bits, whereas a picture is opaque somewhere.
  if (type != DType::u8 && findings.most_opacity < 0.5 &&
      findings.least_opacity < findings.most_opacity) {
    throw InputError(
        "the file calls one of its channels alpha, but no pixel is even half opaque, so it seems"
        " to be a band of data; convert with --alpha keep to store it, or --alpha drop to leave it"
        " out");
  }
  if (!findings.has_foreground && has_transparency(image)) {
    result.caveat =
        "blending their transparency left these images blank; if the strokes have the background's "
        "colour, choose the other background with --alpha white or --alpha black";
  } else if (findings.most_opacity < 1) {
    result.caveat =
        "blended images in which no pixel is opaque; if their alpha channel holds data, such as an"
        " infrared band, give --alpha keep";
  }
}

}  // namespace

bool has_transparency(const Image& image) {
  if (!image.alpha) return false;
  const int64_t count = image.format.values();
  for (int64_t i = image.alpha->index; i < count; i += image.format.channels) {
    if (image.value(i) < image.alpha->opaque) return true;
  }
  return false;
}

Image without_alpha(Image image, std::string_view rule) {
  if (rule == "keep") image.alpha.reset();
  if (!image.alpha) return image;
  const AlphaChannel alpha = *image.alpha;
  ImageFormat format = image.format;
  format.channels -= 1;
  Image result = image.with_format(format);
  result.alpha.reset();
  if (rule == "drop") {
    copy_channels(image, {0, alpha.index}, result, 0);
    copy_channels(image, {alpha.index + 1, image.format.channels}, result, alpha.index);
  } else {
    blend_into(image, rule == "white" ? alpha.opaque : 0, result);
  }
  return result;
}

}  // namespace convoy
