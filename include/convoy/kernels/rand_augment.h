// One round of RandAugment, in which each image gets one of 14 operations.
//
// Three operations need to know the whole image. So one kernel surveys the parts of those images
// that drew one of them, and a second one joins the parts. For all other images they return at
// once.
#pragma once

#include "convoy/kernels/colour_jitter.h"
#include "convoy/kernels/warp.h"

namespace convoy::kernels {

/// In torchvision's order.
enum class ImageOperation : int32_t {
  identity,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  rotate,
  brightness,
  colour,
  contrast,
  sharpness,
  posterize,
  solarize,
  autocontrast,
  equalize,
  count
};

/// What happens to one image.
struct ImageChange {
  ImageOperation operation;
  float strength;  ///< From -1 to 1.

  CONVOY_KERNEL bool needs_survey() const {
    return operation == ImageOperation::contrast || operation >= ImageOperation::autocontrast;
  }
};

/// One change per column. Block `round` of a sample's draws holds the operation and the sign.
struct ChooseChanges {
  static constexpr const char* name = "choose_changes";
  RandomStream random;
  const SlotInfo* slot;
  int64_t round;
  float strength;
  int64_t size[2];  ///< Height, width.
  ImageChange* changes;
  SampleWarp* warps;

  /// Only the operations from shear_x to rotate move the image.
  CONVOY_KERNEL SampleWarp warp_of(ImageChange change) const {
    SampleWarp warp{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, 1, {}};
    const auto height = static_cast<float>(size[0]);
    const auto width = static_cast<float>(size[1]);
    const float shear = 0.3F * change.strength;
    // AutoAugment moved images of 331 pixels by up to 150.
    const float reach = change.strength * (150.0F / 331);
    switch (change.operation) {
      case ImageOperation::shear_x:  // A shear leaves the top left corner in its place.
        warp.matrix[2][1] = shear;
        warp.shift[2] = shear * height / 2;
        break;
      case ImageOperation::shear_y:
        warp.matrix[1][2] = shear;
        warp.shift[1] = shear * width / 2;
        break;
      case ImageOperation::translate_x:
        warp.shift[2] = static_cast<float>(-static_cast<int32_t>(reach * width));
        break;
      case ImageOperation::translate_y:
        warp.shift[1] = static_cast<float>(-static_cast<int32_t>(reach * height));
        break;
      case ImageOperation::rotate:
        ChooseWarps::turn(warp, 0, sincos_degrees(30 * change.strength));
        break;
      default:
        warp.is_moved = 0;
    }
    return warp;
  }

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    const FourWords bits = random.draw(*slot, sample, round);
    const int32_t operation = below(bits.word[0], static_cast<int32_t>(ImageOperation::count));
    const ImageChange change{static_cast<ImageOperation>(operation),
                             below(bits.word[1], 2) == 0 ? -strength : strength};
    changes[sample] = change;
    warps[sample] = warp_of(change);
  }
};

/// Equalizing works on 8 bits, whatever the images were stored in.
constexpr int32_t grey_levels = 256;

/// The level of `value`, from 0 to 255. That of NaN is 0.
CONVOY_KERNEL int32_t level_of(float value, float white) {
  return static_cast<int32_t>(smaller(larger(value / white, 0.0F), 1.0F) * 255.999F);
}

struct ValueRange {
  float lowest;
  float highest;
  float sum;

  CONVOY_KERNEL void merge(const ValueRange& other) {
    *this = {smaller(lowest, other.lowest), larger(highest, other.highest), sum + other.sum};
  }
};

/// Of one channel in one part of an image.
struct PartSurvey {
  ValueRange range;
  uint16_t darker[grey_levels];  ///< How many pixels are below each level. Only for equalizing.
};

/// Of one channel in a whole image.
struct ChannelSurvey {
  ValueRange range;
  float equalized[grey_levels];  ///< What each level becomes.
};

/// The images of a round, x[sample, h, w, channel], and what happens to them.
struct ChangingImages {
  const float* x;
  const ImageChange* changes;
  int64_t size[2];  ///< Height, width.
  int64_t channels;
  float white;

  CONVOY_KERNEL int64_t positions() const { return size[0] * size[1]; }
  CONVOY_KERNEL const float* image(int64_t sample) const {
    return x + sample * positions() * channels;
  }
};

/// Over the grid (sample, part * channel). Each index counts into a histogram of its own.
struct SurveyParts {
  static constexpr const char* name = "survey_parts";
  ChangingImages images;
  int64_t parts;
  int64_t part_length;  ///< In positions. It fits in 16 bits.
  PartSurvey* surveys;  ///< [sample, part, channel]

  CONVOY_KERNEL void run(int64_t sample, int64_t column) const {
    const ImageChange change = images.changes[sample];
    if (!change.needs_survey()) return;
    const int64_t channels = images.channels;
    const int64_t first = column / channels * part_length;
    const int64_t count = smaller(part_length, images.positions() - first);
    const float* values = images.image(sample) + first * channels + column % channels;
    PartSurvey& survey = surveys[sample * parts * channels + column];

    ValueRange range{values[0], values[0], 0};
    for (int64_t i = 0; i < count; ++i) {
      const float value = values[i * channels];
      range.merge({value, value, value});
    }
    survey.range = range;
    if (change.operation != ImageOperation::equalize) return;

    CONVOY_ROLLED
    for (uint16_t& pixels : survey.darker) pixels = 0;
    CONVOY_ROLLED
    for (int64_t i = 0; i < count; ++i)
      ++survey.darker[level_of(values[i * channels], images.white)];
    int32_t so_far = 0;
    CONVOY_ROLLED
    for (uint16_t& pixels : survey.darker) {
      const int32_t at_level = pixels;
      pixels = static_cast<uint16_t>(so_far);
      so_far += at_level;
    }
  }
};

/// Over the grid (sample, channel * level).
struct JoinSurveys {
  static constexpr const char* name = "join_surveys";
  SurveyParts from;
  ChannelSurvey* surveys;  ///< [sample, channel]

  CONVOY_KERNEL void run(int64_t sample, int64_t column) const {
    const ChangingImages& images = from.images;
    const ImageChange change = images.changes[sample];
    const bool equalizes = change.operation == ImageOperation::equalize;
    const int64_t level = column % grey_levels;
    if (!change.needs_survey() || (level > 0 && !equalizes)) return;
    const int64_t channels = images.channels;
    const int64_t channel = column / grey_levels;
    const PartSurvey* parts = from.surveys + sample * from.parts * channels + channel;
    ChannelSurvey& survey = surveys[sample * channels + channel];

    ValueRange range = parts[0].range;
    for (int64_t k = 1; k < from.parts; ++k) range.merge(parts[k * channels].range);
    if (level == 0) survey.range = range;
    if (!equalizes) return;

    // As in Pillow, the pixels below the brightest level are spread over 255 equal steps. An image
    // with too few of them stays as it is.
    const int32_t brightest = level_of(range.highest, images.white);
    int64_t darker = 0;
    int64_t spread = 0;
    for (int64_t k = 0; k < from.parts; ++k) {
      darker += parts[k * channels].darker[level];
      spread += parts[k * channels].darker[brightest];
    }
    const int64_t step = spread / 255;
    const int64_t result = step > 0 ? smaller<int64_t>((darker + step / 2) / step, 255) : level;
    survey.equalized[level] = static_cast<float>(result) / 255 * images.white;
  }
};

/// Writes y[sample, h, w, all channels], over the grid (line, w).
struct ChangeImages {
  static constexpr const char* name = "change_images";
  ChangingImages images;
  const ChannelSurvey* surveys;
  float posterized_levels;
  float solarized_from;
  WarpImages warp;  ///< It holds y, and writes the images that move.

  struct Line {
    int64_t sample;
    int64_t h;
    ImageChange change;
    WarpImages::Line warped;
  };

  CONVOY_KERNEL Line locate(int64_t line) const {
    const int64_t sample = line / images.size[0];
    return {sample, line - sample * images.size[0], images.changes[sample], warp.locate(line)};
  }

  CONVOY_KERNEL static float grey_of(float red, float green, float blue) {
    return Colour<float, 3>{{red, green, blue}}.grey();
  }

  CONVOY_KERNEL float mean_grey(const ChannelSurvey* survey) const {
    const float sum = images.channels == 1
                          ? survey[0].range.sum
                          : grey_of(survey[0].range.sum, survey[1].range.sum, survey[2].range.sum);
    return sum / static_cast<float>(images.positions());
  }

  /// The mean of the 3x3 values around `value`, which itself counts five times. On the image's edge
  /// it is the value itself.
  CONVOY_KERNEL float blurred(const float* value, int64_t h, int64_t w) const {
    if (h == 0 || w == 0 || h == images.size[0] - 1 || w == images.size[1] - 1) return *value;
    float sum = 4 * *value;
    for (int down = -1; down <= 1; ++down) {
      const float* middle = value + down * images.size[1] * images.channels;
      sum += middle[-images.channels] + middle[0] + middle[images.channels];
    }
    return sum / 13;
  }

  CONVOY_KERNEL float stretched(float value, float origin, float factor) const {
    Colour<float, 1> colour{{value}};
    colour.stretch(origin, factor, images.white);
    return colour.channel[0];
  }

  /// The new value of channel `c` of a pixel that stays in its place.
  CONVOY_KERNEL float recoloured(const Line& line, int64_t w, const float* pixel, int64_t c) const {
    const ChannelSurvey* survey = surveys + line.sample * images.channels;
    const float value = pixel[c];
    const float white = images.white;
    const float factor = 1 + 0.9F * line.change.strength;
    switch (line.change.operation) {
      case ImageOperation::brightness:
        return stretched(value, 0, factor);
      case ImageOperation::colour:
        if (images.channels == 1) return value;
        return stretched(value, grey_of(pixel[0], pixel[1], pixel[2]), factor);
      case ImageOperation::contrast:
        return stretched(value, mean_grey(survey), factor);
      case ImageOperation::sharpness:
        return stretched(value, blurred(pixel + c, line.h, w), factor);
      case ImageOperation::posterize: {
        const float scaled = larger(value / white * posterized_levels, 0.0F);
        const auto level = static_cast<int32_t>(smaller(scaled, posterized_levels - 1));
        return static_cast<float>(level) / posterized_levels * white;
      }
      case ImageOperation::solarize:
        return value >= solarized_from ? white - value : value;
      case ImageOperation::autocontrast: {
        const ValueRange range = survey[c].range;
        const float span = range.highest - range.lowest;
        return clamp(span > 0 ? (value - range.lowest) / span * white : value, 0, white);
      }
      case ImageOperation::equalize:
        return survey[c].equalized[level_of(value, white)];
      default:
        return value;
    }
  }

  CONVOY_KERNEL void run(const Line& line, int64_t w) const {
    if (line.warped.is_moved) return warp.run(line.warped, w);
    const int64_t first = line.warped.first + w * images.channels;
    CONVOY_ROLLED
    for (int64_t c = 0; c < images.channels; ++c) {
      warp.y[first + c] = recoloured(line, w, images.x + first, c);
    }
  }
};

using RandAugmentKernels = KernelList<ChooseChanges, SurveyParts, JoinSurveys, ChangeImages>;

}  // namespace convoy::kernels
