// Changing the samples here changes the weights of every job that draws patches on foreground.
#include "summary.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/lists.h"
#include "convoy/io/unaligned.h"

namespace convoy {
namespace {

/// The place that item `number` of a stream takes in a reservoir of `size`, as in Vitter's
/// algorithm R. A place from `size` on means that it is not kept.
int64_t place_in_reservoir(int64_t number, int64_t size) {
  if (number < size) return number;
  return static_cast<int64_t>(__uint128_t{hash64(0, number)} * (number + 1) >> 64);
}

/// Which of `kept` items is the `index`th of `wanted` that are spread evenly over them.
int64_t spread_place(int64_t index, int64_t wanted, int64_t kept) {
  return (2 * index + 1) * kept / (2 * wanted);
}

float pixel_value(DType type, const std::byte* pixels, int64_t index) {
  return with_pixel_type(
      type, [&]<class Value>(Value) -> float { return load_unaligned<Value>(pixels, index); });
}

void add_counts(std::vector<double>& totals, const auto& counts) {
  totals.resize(std::max(totals.size(), counts.size()));
  for (size_t label = 0; label < counts.size(); ++label) {
    totals[label] += static_cast<double>(counts[label]);
  }
}

}  // namespace

int64_t sample_size(const Extents& extents) {
  return std::clamp<int64_t>(positions_in(extents) / 256, 64, 2048);
}

std::vector<int64_t> sample_starts(std::span<const Case> cases) {
  std::vector<int64_t> starts{0};
  for (const Case& each : cases) starts.push_back(starts.back() + sample_size(each.extents));
  return starts;
}

void SummaryTotals::add(int64_t index, const Case& source, const CaseSummary& summary) {
  add_counts(class_positions, summary.class_positions);
  std::string image = summary.image_hash;
  image.append(reinterpret_cast<const char*>(&source.extents), sizeof source.extents);
  image.append(reinterpret_cast<const char*>(&source.spacing), sizeof source.spacing);
  images.add(index, std::as_bytes(std::span(image)));
  extras.add(index, std::as_bytes(std::span(summary.extra_hash)));
}

void SummaryTotals::add(int64_t first, const SummaryTotals& part) {
  add_counts(class_positions, part.class_positions);
  images.add(first, part.images);
  extras.add(first, part.extras);
}

template <class Value>
void ChannelSums::add_as(const std::byte* pixels, int64_t positions) {
  const int64_t channels = std::ssize(sums_);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double first = load_unaligned<Value>(pixels, channel);
    Sums sums = positions_ > 0 ? sums_[channel] : Sums{first, 0, 0, first, first};
    for (int64_t i = 0; i < positions; ++i) {
      const double value = load_unaligned<Value>(pixels, i * channels + channel);
      sums.distances += value - sums.first;
      sums.squares += (value - sums.first) * (value - sums.first);
      sums.lowest = std::min(sums.lowest, value);
      sums.highest = std::max(sums.highest, value);
    }
    sums_[channel] = sums;
  }
}

void ChannelSums::add(const std::byte* pixels, int64_t positions) {
  with_pixel_type(type_, [&]<class Value>(Value) { add_as<Value>(pixels, positions); });
  positions_ += positions;
}

std::vector<ChannelStatistics> ChannelSums::statistics() const {
  const auto count = static_cast<double>(positions_);
  return transformed(sums_, [&](const Sums& sums) {
    const double distance = sums.distances / count;
    const double variance = std::max(sums.squares / count - distance * distance, 0.0);
    return ChannelStatistics{sums.first + distance, std::sqrt(variance), sums.lowest, sums.highest};
  });
}

void PooledStatistics::add(const ChannelStatistics& part, int64_t positions) {
  if (positions_ == 0) all_ = part;
  positions_ += static_cast<double>(positions);
  const double share = static_cast<double>(positions) / positions_;
  const double gap = part.mean - all_.mean;
  const double variance = (1 - share) * (all_.deviation * all_.deviation + share * gap * gap) +
                          share * part.deviation * part.deviation;
  all_ = {all_.mean + share * gap, std::sqrt(variance), std::min(all_.lowest, part.lowest),
          std::max(all_.highest, part.highest)};
}

std::vector<ChannelStatistics> statistics_of(const Image& image) {
  const ImageFormat& format = image.format;
  ChannelSums sums(format.channels, format.type);
  sums.add(std::as_bytes(std::span(image.bytes)).data(), format.values() / format.channels);
  return sums.statistics();
}

Summariser::Summariser(const CaseFormat& format, const Extents& extents)
    : format_(format),
      sample_size_(sample_size(extents)),
      sums_(format.channels, format.pixel_type),
      kept_values_(sample_size_ * format.channels) {}

void Summariser::add(const std::byte* pixels, const std::byte* extra, int64_t positions) {
  sums_.add(pixels, positions);
  image_hash_.add(pixels, positions * format_.pixel_bytes());
  if (!format_.extra.name.empty()) extra_hash_.add(extra, positions * format_.extra_bytes());
  if (format_.extra.name == field::mask) {
    const auto* mask = reinterpret_cast<const uint16_t*>(extra);  // It holds each class + 1.
    for (int64_t i = 0; i < positions; ++i) {
      if (mask[i] > 0) add_class_position(mask[i] - 1, positions_ + i);
      if (mask[i] > 1) add_values(pixels, i);
    }
  } else {
    for (int64_t i = 0; i < positions; ++i) add_values(pixels, i);
  }
  positions_ += positions;
}

void Summariser::add_class_position(int64_t label, int64_t position) {
  if (label >= std::ssize(class_positions_)) {
    class_positions_.resize(label + 1);
    kept_positions_.resize(label + 1);
  }
  const int64_t number = class_positions_[label]++;
  if (label == 0) return;
  std::vector<int32_t>& kept = kept_positions_[label];
  if (number < sample_size_) kept.emplace_back();
  const int64_t place = place_in_reservoir(number, sample_size_);
  if (place < sample_size_) kept[place] = static_cast<int32_t>(position);
}

void Summariser::add_values(const std::byte* pixels, int64_t position) {
  const int64_t place = place_in_reservoir(offered_values_++, sample_size_);
  if (place >= sample_size_) return;
  for (int64_t channel = 0; channel < format_.channels; ++channel) {
    kept_values_[place * format_.channels + channel] =
        pixel_value(format_.pixel_type, pixels, position * format_.channels + channel);
  }
}

CaseSummary Summariser::finish() const {
  const int64_t channels = format_.channels;
  CaseSummary summary{.channels = sums_.statistics(),
                      .class_positions = class_positions_,
                      .foreground = std::vector<int32_t>(sample_size_, -1),
                      .values = std::vector<float>(sample_size_ * channels, NAN),
                      .image_hash = image_hash_.hex(),
                      .extra_hash = extra_hash_.hex()};
  const auto present = filtered(kept_positions_, [](const auto& kept) { return !kept.empty(); });
  const int64_t classes = std::ssize(present);
  for (int64_t i = 0; i < sample_size_ && classes > 0; ++i) {
    const std::vector<int32_t>& kept = present[i % classes];
    summary.foreground[i] =
        kept[spread_place(i / classes, ceil_div(sample_size_, classes), std::ssize(kept))];
  }
  for (int64_t i = 0; i < sample_size_ && offered_values_ > 0; ++i) {
    const int64_t place = spread_place(i, sample_size_, std::min(offered_values_, sample_size_));
    std::copy_n(&kept_values_[place * channels], channels, &summary.values[i * channels]);
  }
  return summary;
}

}  // namespace convoy
