#include "value_ranges.h"

#include <cmath>

#include "convoy/base/error.h"
#include "convoy/io/unaligned.h"

namespace convoy {
namespace {

/// Scales differ by 255 or more, but the brightest images of a small split can be dim.
constexpr float least_scale_ratio = 16;

/// Standardised values stay below this.
constexpr float most_unit_scale = 8;

template <class Value>
ValueRange range_of_values(const Image& image) {
  Value low = std::numeric_limits<Value>::max();
  Value high = std::numeric_limits<Value>::lowest();
  bool is_whole = true;
  const uint8_t* bytes = image.bytes.data();
  for (int64_t i = 0, count = image.format.values(); i < count; ++i) {
    const auto value = load_unaligned<Value>(bytes, i);
    low = std::min(low, value);
    high = std::max(high, value);
    if constexpr (std::floating_point<Value>) is_whole = is_whole && value == std::floor(value);
  }
  return {static_cast<float>(low), static_cast<float>(high), is_whole, image.format.type,
          image.is_measurement};
}

float peak_of(const ValueRange& range) {
  return std::max(-range.low, range.high);
}

/// As it is in a dataset of that `type`, where a picture keeps its brightness.
ValueRange widened_range(ValueRange range, DType type) {
  if (range.is_measurement || range.type == type) return range;
  const float scale = white_of(type) / white_of(range.type);
  range.low *= scale;
  range.high *= scale;
  range.is_whole = type != DType::f32;
  return range;
}

bool is_like_bytes(const ValueRange& range) {
  return range.low >= 0 && range.high > 127 && range.high <= 255;
}

/// One outlier can raise a peak of reals, so those count only where they end as bytes do, or where
/// `are_all_large` says that every image has such a peak.
bool differ_in_scale(const ValueRange& small, const ValueRange& large, bool are_all_large) {
  if (small.low == small.high || peak_of(large) < least_scale_ratio * peak_of(small)) return false;
  if (small.is_whole && peak_of(small) > 1) {
    return small.is_measurement && small.type == DType::u8 && large.type == DType::u16 &&
           small.high == 255;
  }
  return peak_of(small) <= most_unit_scale &&
         (large.is_whole || is_like_bytes(large) || are_all_large);
}

std::string describe_range(const ValueRange& range) {
  const int decimals = range.is_whole ? 0 : 2;
  return fmt::format("{0} values from {1:.{3}f} to {2:.{3}f}", name_of(range.type), range.low,
                     range.high, decimals);
}

}  // namespace

ValueRange value_range_of(const Image& image) {
  if (image.format.type == DType::u8) return range_of_values<uint8_t>(image);
  return image.format.type == DType::u16 ? range_of_values<uint16_t>(image)
                                         : range_of_values<float>(image);
}

void match_training_scale(Image& image, const std::vector<double>& bounds) {
  const ValueRange trained{static_cast<float>(bounds.at(0)), static_cast<float>(bounds.at(1)),
                           false, DType::f32, true};
  const ValueRange own = value_range_of(image);
  const bool is_picture = own.is_picture();
  if (is_picture && own.type == DType::u8 && is_like_bytes(trained)) {
    image.is_measurement = true;
    return;
  }
  const bool is_from_0_to_1 = trained.low > -0.5F && trained.high < least_scale_ratio;
  if ((!is_picture || is_from_0_to_1) &&
      !differ_in_scale(trained, widened_range(own, DType::f32), false))
    return;
  throw InputError("it has {}{}, but the model was trained on {}; save it as a .npy on that scale",
                   describe_range(own), is_picture ? ", which stand for 0 to 1" : "",
                   describe_range(trained));
}

void ValueRanges::add(const Item& item, const ValueRange& range) {
  has_zero_and_one_ = has_zero_and_one_ || (range.low == 0 && range.high == 1);
  has_other_values_ = has_other_values_ || range.high > 1 || range.type == DType::f32;

  // An array's rows of wide integers come as uint8 or as float32, by their values.
  const bool is_file = !item.file.empty();
  const size_t reader = reader_numbers_.emplace(item.reader, reader_numbers_.size()).first->second;
  const std::tuple key{reader, item.split, is_file && !range.is_whole, range.is_measurement};
  Population& all = populations_.try_emplace(key, Population{range, &item}).first->second;
  if (range.low != range.high) all.least_peak = std::min(all.least_peak, peak_of(range));
  if (peak_of(range) > peak_of(all.range)) all.largest = &item;
  all.range.low = std::min(all.range.low, range.low);
  all.range.high = std::max(all.range.high, range.high);
  all.range.is_whole = all.range.is_whole && range.is_whole;
  if (size_of(range.type) > size_of(all.range.type)) all.range.type = range.type;
}

std::vector<double> ValueRanges::bounds(DType type) const {
  float low = std::numeric_limits<float>::max();
  float high = std::numeric_limits<float>::lowest();
  for (const auto& [key, population] : populations_) {
    const ValueRange range = widened_range(population.range, type);
    low = std::min(low, range.low);
    high = std::max(high, range.high);
  }
  return {low, high};
}

void ValueRanges::require_one_scale(DType type) const {
  for (const auto& [small_key, small] : populations_) {
    for (const auto& [large_key, large] : populations_) {
      // Pictures of integers all have the scale of their type.
      if (small.range.is_picture() && large.range.is_picture()) continue;
      const ValueRange lesser = widened_range(small.range, type);
      const bool are_all_large =
          large.least_peak >= least_scale_ratio * std::max(peak_of(lesser), 1.0F);
      if (!differ_in_scale(lesser, widened_range(large.range, type), are_all_large)) continue;
      throw InputError(
          "the images are on two scales: {} is among images with {}, but {} is among images with "
          "{}; save them all in one type and on one scale, or give --z-score to standardise each "
          "image",
          large.largest->name(), describe_range(large.range), small.largest->name(),
          describe_range(small.range));
    }
  }
}

}  // namespace convoy
