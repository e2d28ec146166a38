#include "statistics.h"

#include <cmath>
#include <utility>
#include "convoy/base/lists.h"
#include "convoy/io/unaligned.h"

namespace convoy {

void PixelStatistics::add(std::span<const std::byte> row) {
  if (type_ == DType::u8) add_integers<uint8_t>(row);
  if (type_ == DType::u16) add_integers<uint16_t>(row);
  if (type_ == DType::f32) add_reals(row);
  count_ += std::ssize(row) / size_of(type_) / std::ssize(sums_);
}

template <class Value>
void PixelStatistics::add_integers(std::span<const std::byte> row) {
  const int64_t channels = std::ssize(sums_);
  const int64_t count = std::ssize(row) / int64_t{sizeof(Value)};
  for (int64_t channel = 0; channel < channels; ++channel) {
    uint64_t values = 0;
    uint64_t squares = 0;  // A row has under 2^32 values in a channel.
    for (int64_t index = channel; index < count; index += channels) {
      const uint64_t value = load_unaligned<Value>(row.data(), index);
      values += value;
      squares += value * value;
    }
    sums_[channel].values += values;
    sums_[channel].squares += squares;
  }
}

/// Merges the row's own mean and spread, since a sum of squares would cancel far from zero.
void PixelStatistics::add_reals(std::span<const std::byte> row) {
  const int64_t channels = std::ssize(sums_);
  const int64_t count = std::ssize(row) / int64_t{sizeof(float)} / channels;
  const auto added = static_cast<double>(count);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto value = [&](int64_t i) {
      return load_unaligned<float>(row.data(), i * channels + channel);
    };
    double mean = 0;
    double spread = 0;
    for (int64_t i = 0; i < count; ++i) mean += value(i);
    if (std::isnan(mean)) continue;  // A missing feature does not count.
    mean /= added;
    for (int64_t i = 0; i < count; ++i) spread += (value(i) - mean) * (value(i) - mean);
    Sums& sums = sums_[channel];
    const double before = std::exchange(sums.real_count, sums.real_count + added);
    const double gap = mean - sums.real_mean;
    sums.real_spread += spread + gap * gap * before * added / (before + added);
    sums.real_mean += gap * added / (before + added);
  }
}

double PixelStatistics::scaled(double total) const {
  return total / static_cast<double>(count_) / (type_ == DType::u8 ? 255 : 65535);
}

Tree PixelStatistics::means() const {
  return Tree::list_of(transformed(sums_, [&](const Sums& sums) {
    return type_ == DType::f32 ? sums.real_mean : scaled(static_cast<double>(sums.values));
  }));
}

Tree PixelStatistics::deviations() const {
  Tree deviations = Tree::list();
  for (const Sums& sums : sums_) {
    const Wide spread = count_ * sums.squares - sums.values * sums.values;
    deviations.push(type_ == DType::f32
                        ? std::sqrt(sums.real_spread / std::max(sums.real_count, 1.0))
                        : scaled(std::sqrt(static_cast<double>(spread))));
  }
  return deviations;
}

}  // namespace convoy
