// Resized crop, rotation and colour jitter.
#include "convoy/ops/augment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "cases.h"
#include "convoy/kernels/random.h"

namespace convoy::selftest {
namespace {

/// Uniform in [0, 1).
double drawn_fraction(int64_t sample, int64_t block, size_t word) {
  return kernels::RandomStream{trial_key}.draw(trial_slot, sample, block).word[word] * 0x1p-32;
}

double between(ops::Interval interval, double fraction) {
  return std::lerp(interval.low, interval.high, fraction);
}

double triangle(double x) {
  return std::max(1 - std::abs(x), 0.0);
}

/// A run of rows or of columns.
struct Stretch {
  double first;
  double size;
};

/// Rows, then columns. The box that training falls back on is that of an image wider than the ratio
/// allows, and the box of evaluation that of an image wider than the output.
std::array<Stretch, 2> box_of(const ops::ResizedCrop& crop, const Shape& x, int64_t sample,
                              bool training) {
  const auto height = static_cast<double>(x[1]);
  const auto width = static_cast<double>(x[2]);
  for (int64_t attempt = 0; training && attempt < 10; ++attempt) {
    const auto fraction = [&](size_t word) { return drawn_fraction(sample, attempt, word); };
    const double area = height * width * between(crop.scale, fraction(0));
    const double ratio = crop.ratio.low * std::pow(crop.ratio.high / crop.ratio.low, fraction(1));
    const double h = std::round(std::sqrt(area / ratio));
    const double w = std::round(std::sqrt(area * ratio));
    if (h > height || w > width) continue;
    return {{{std::floor(fraction(2) * (height - h + 1)), h},
             {std::floor(fraction(3) * (width - w + 1)), w}}};
  }
  const double shown = static_cast<double>(crop.size[1]) / static_cast<double>(crop.size[0]);
  const double tall = training ? height : height * crop.eval_fraction;
  const double h = std::round(tall);
  const double w = std::round(tall * (training ? crop.ratio.high : shown));
  return {{{std::floor((height - h) / 2), h}, {std::floor((width - w) / 2), w}}};
}

/// The share of each of the `stored` rows or columns in output `position` of `shown`.
Numbers shares_of(Stretch box, int64_t stored, int64_t position, int64_t shown) {
  const double step = box.size / static_cast<double>(shown);
  const double middle = box.first + (static_cast<double>(position) + 0.5) * step - 0.5;
  Numbers shares(stored);
  double total = 0;
  for (int64_t i = std::lround(box.first); i < std::lround(box.first + box.size); ++i) {
    shares[i] = triangle((static_cast<double>(i) - middle) / std::max(step, 1.0));
    total += shares[i];
  }
  for (double& share : shares) share /= total;
  return shares;
}

/// Appends one pixel to `y`: the sum of a sample's pixels, weighed by row and by column.
void append_mix(Numbers& y, const Numbers& x, const Shape& shape, int64_t sample,
                const Numbers& by_row, const Numbers& by_column) {
  for (int64_t c = 0; c < shape[3]; ++c) {
    double sum = 0;
    for (int64_t h = 0; h < shape[1]; ++h) {
      for (int64_t w = 0; w < shape[2]; ++w) {
        const int64_t pixel = (sample * shape[1] + h) * shape[2] + w;
        sum += by_row[h] * by_column[w] * x[pixel * shape[3] + c];
      }
    }
    y.push_back(sum);
  }
}

template <class Pixel>
void check_resized_crop(OpTrial& trial, const TensorType& type, const ops::ResizedCrop& crop,
                        bool training) {
  const double white = std::is_integral_v<Pixel> ? std::numeric_limits<Pixel>::max() : 1;
  Numbers x = trial.draw(type.elements(), 0, white);
  const std::vector<Pixel> pixels(x.begin(), x.end());
  std::ranges::transform(pixels, x.begin(), [&](Pixel pixel) { return pixel / white; });
  ValueIds inputs{trial.constant(type, pixels)};
  if (training) inputs.push_back(trial.slot_info());

  const Shape& shape = type.shape;
  Numbers y;
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    const std::array<Stretch, 2> box = box_of(crop, shape, sample, training);
    const bool mirrored = training && drawn_fraction(sample, 10, 0) >= 0.5;
    for (int64_t h = 0; h < crop.size[0]; ++h) {
      for (int64_t w = 0; w < crop.size[1]; ++w) {
        const int64_t column = mirrored ? crop.size[1] - 1 - w : w;
        append_mix(y, x, shape, sample, shares_of(box[0], shape[1], h, crop.size[0]),
                   shares_of(box[1], shape[2], column, crop.size[1]));
      }
    }
  }
  trial.expect("y", trial.program().apply(ops::resized_crop(crop), inputs), std::move(y));
}

template <class Pixel>
void add_resized_crop_cases(Cases& cases, DType dtype) {
  const auto add = [&](const Shape& x, const Shape& size, ops::Interval scale, bool training) {
    const ops::ResizedCrop crop{size, scale, {0.75, 1.25}, 0.8, true, trial_key};
    const std::string name = fmt::format("resized_crop {}{}{}", name_of(dtype),
                                         training ? " " : " eval ", format_shape(x));
    cases.push_back(op_case(name, check_resized_crop<Pixel>, TensorType{x, dtype}, crop, training));
  };
  add({9, 14, 16, 3}, {7, 8}, {0.08, 1}, true);
  add({9, 8, 19, 1}, {3, 13}, {0.45, 1}, true);  // Few of these boxes fit.
  add({2, 15, 22, 2}, {5, 6}, {0.08, 1}, false);
}

/// The share of each of `stored` rows or columns in the value at `offset` from their middle.
Numbers shares_around(double offset, int64_t stored, bool bilinear) {
  Numbers shares;
  for (int64_t i = 0; i < stored; ++i) {
    const double share = triangle(static_cast<double>(2 * i + 1 - stored) / 2 - offset);
    shares.push_back(bilinear ? share : std::round(share));
  }
  return shares;
}

void check_rotation(OpTrial& trial, const Shape& shape, bool bilinear) {
  const ops::Rotation rotation{{-180, 180}, bilinear, trial_key};
  const Operand x = trial.operand(shape, 0, 1);
  Numbers y;
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    // An angle is a float, and its rounding would outweigh that of the rest.
    const uint32_t word = kernels::RandomStream{trial_key}.draw(trial_slot, sample, 0).word[0];
    const double angle = kernels::UniformRange{-180, 180}.at(word) * std::numbers::pi / 180;
    for (int64_t pixel = 0; pixel < shape[1] * shape[2]; ++pixel) {
      const int64_t row = pixel / shape[2];
      const double up = static_cast<double>(shape[1] - 1 - 2 * row) / 2;
      const double right = static_cast<double>(2 * (pixel % shape[2]) + 1 - shape[2]) / 2;
      const double radius = std::hypot(up, right);
      const double before = std::atan2(up, right) - angle;
      append_mix(y, x.numbers, shape, sample,
                 shares_around(-radius * std::sin(before), shape[1], bilinear),
                 shares_around(radius * std::cos(before), shape[2], bilinear));
    }
  }
  trial.expect("y", trial.program().apply(ops::rotate(rotation), {x.id, trial.slot_info()}),
               std::move(y));
}

double grey_of(const Numbers& pixel) {
  return pixel.size() == 1 ? pixel[0] : 0.2989 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];
}

/// Through HSV, and back by the sector of the colour wheel.
Numbers with_hue_turned(const Numbers& rgb, double turns) {
  const auto top = static_cast<size_t>(std::ranges::max_element(rgb) - rgb.begin());
  const double high = rgb[top];
  const double low = std::ranges::min(rgb);
  if (high == low) return rgb;
  const double lean = (rgb[(top + 1) % 3] - rgb[(top + 2) % 3]) / (high - low);
  const double hue = std::fmod(static_cast<double>(2 * top) + lean + 6 * turns + 6, 6);
  const double up = std::lerp(low, high, hue - std::floor(hue));
  const double down = low + high - up;
  const std::vector<Numbers> sectors{{high, up, low},   {down, high, low}, {low, high, up},
                                     {low, down, high}, {up, low, high},   {high, low, down}};
  return sectors.at(static_cast<size_t>(hue));
}

/// `adjustment` counts brightness, contrast, saturation and hue from 0.
void adjust_image(std::vector<Numbers>& image, size_t adjustment, double amount, double white) {
  double mean = 0;
  for (const Numbers& pixel : image) mean += grey_of(pixel) / static_cast<double>(image.size());
  for (Numbers& pixel : image) {
    if (adjustment == 3) {
      pixel = with_hue_turned(pixel, amount);
      continue;
    }
    const double origin = std::array{0.0, mean, grey_of(pixel)}[adjustment];
    for (double& value : pixel) value = std::clamp(origin + (value - origin) * amount, 0.0, white);
  }
}

void check_jitter(OpTrial& trial, const Shape& shape, const ops::ColourJitter& jitter) {
  const Operand x = trial.operand(shape, 0, jitter.white);
  const std::array amounts{jitter.brightness, jitter.contrast, jitter.saturation, jitter.hue};
  auto next = x.numbers.begin();
  Numbers y;
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    std::vector<Numbers> image(x.size() / shape[0] / shape.back());
    for (Numbers& pixel : image) {
      pixel.assign(next, next + shape.back());
      next += shape.back();
    }
    std::map<double, size_t> order;
    for (size_t i = 0; i < amounts.size(); ++i) order[drawn_fraction(sample, 1, i)] = i;
    for (const auto& [rank, i] : order) {
      if (const std::optional<ops::Interval>& amount = amounts[i]) {
        adjust_image(image, i, between(*amount, drawn_fraction(sample, 0, i)), jitter.white);
      }
    }
    for (const Numbers& pixel : image) y.insert(y.end(), pixel.begin(), pixel.end());
  }
  trial.expect("y", trial.program().apply(ops::jitter_colours(jitter), {x.id, trial.slot_info()}),
               std::move(y));
}

void add_jitter_cases(Cases& cases) {
  const auto add = [&](const Shape& x, ops::ColourJitter jitter) {
    jitter.key = trial_key;
    cases.push_back(
        op_case(fmt::format("jitter_colours {}", format_shape(x)), check_jitter, x, jitter));
  };
  constexpr ops::Interval factor{0.6, 1.4};
  constexpr ops::Interval turns{-0.5, 0.5};
  add({12, 6, 8, 3}, {factor, factor, factor, turns});
  add({5, 3, 7, 3}, {.saturation = factor, .hue = turns});
  add({6, 3, 5, 7, 1}, {.brightness = factor, .contrast = factor, .white = 255});
  add({6, 4, 8, 1}, {.contrast = factor});
}

}  // namespace

void add_augment_cases(Cases& cases) {
  add_resized_crop_cases<uint8_t>(cases, DType::u8);
  add_resized_crop_cases<uint16_t>(cases, DType::u16);
  add_resized_crop_cases<float>(cases, DType::f32);
  for (const Shape& x : {Shape{9, 7, 8, 3}, Shape{9, 6, 5, 1}}) {
    cases.push_back(
        op_case(fmt::format("rotate nearest {}", format_shape(x)), check_rotation, x, false));
    cases.push_back(
        op_case(fmt::format("rotate bilinear {}", format_shape(x)), check_rotation, x, true));
  }
  add_jitter_cases(cases);
}

}  // namespace convoy::selftest
