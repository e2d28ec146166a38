#include "stored_summaries.h"

#include <algorithm>

#include "convoy/base/lists.h"

namespace convoy {
namespace {

constexpr int64_t numbers_per_channel = sizeof(ChannelStatistics) / sizeof(double);

std::string wide_type(char kind) {
  return h5::array_type(kind, 8, false);
}

}  // namespace

void write_wide_array(h5::Group& group, const std::string& name, const Shape& shape,
                      std::span<const double> values) {
  group.make_raw_array(name, shape, wide_type('f')).write_raw({0, shape[0]}, values.data());
}

void write_wide_array(h5::Group& group, const std::string& name, std::span<const int64_t> values) {
  const int64_t count = std::ssize(values);
  group.make_raw_array(name, {count}, wide_type('i')).write_raw({0, count}, values.data());
}

std::vector<double> read_all_numbers(const h5::Array& array) {
  std::vector<double> numbers(element_count(array.shape()));
  array.read({0, array.shape().at(0)}, numbers.data());
  return numbers;
}

SummaryWriter::SummaryWriter(h5::Group& split, std::span<const Case> cases, int64_t channels)
    : cases_(cases),
      starts_(sample_starts(cases)),
      group_(split.make_group("summary")),
      statistics_(group_.make_raw_array(
          "statistics", {std::ssize(cases), channels, numbers_per_channel}, wide_type('f'))),
      foreground_(group_.make_array("foreground", {starts_.back()}, DType::i32)),
      values_(group_.make_array("values", {starts_.back(), channels}, DType::f32)) {}

void SummaryWriter::write(int64_t index, const CaseSummary& summary) {
  const Range sample{starts_[index], starts_[index + 1]};
  statistics_.write_raw({index, index + 1}, summary.channels.data());
  foreground_.write(sample, DType::i32, summary.foreground.data());
  values_.write(sample, DType::f32, summary.values.data());
  totals_.add(index, cases_[index], summary);
}

SummaryTotals SummaryWriter::finish() {
  std::vector<int64_t> counts = transformed(
      totals_.class_positions, [](double count) { return static_cast<int64_t>(count); });
  if (counts.empty()) counts.push_back(0);
  write_wide_array(group_, "class_positions", counts);
  group_.set_attribute("image_hash", totals_.images.hex());
  group_.set_attribute("mask_hash", totals_.extras.hex());
  return totals_;
}

int64_t SummaryWriter::bytes_for(const Case& source, int64_t channels) {
  return channels * int64_t{sizeof(ChannelStatistics)} +
         sample_size(source.extents) * (size_of(DType::i32) + channels * size_of(DType::f32));
}

std::unique_ptr<StoredSummaries> StoredSummaries::open(const h5::Group& split,
                                                       std::span<const Case> cases,
                                                       int64_t channels) {
  if (!split.has_array("summary/foreground")) return nullptr;
  const h5::Group group = split.group("summary");
  h5::Array foreground = group.array("foreground");
  const std::optional<RowsHash> images = RowsHash::from_hex(group.text_attribute("image_hash"));
  const std::optional<RowsHash> masks = RowsHash::from_hex(group.text_attribute("mask_hash"));
  if (!images || !masks || !foreground.is_sealed()) return nullptr;
  const h5::Array statistics = group.array("statistics");
  const h5::Array counts = group.array("class_positions");
  h5::Array values = group.array("values");
  const int64_t samples = sample_starts(cases).back();
  if (statistics.shape() != Shape{std::ssize(cases), channels, numbers_per_channel} ||
      foreground.shape() != Shape{samples} || values.shape() != Shape{samples, channels} ||
      counts.shape().size() != 1 || counts.shape()[0] > most_mask_classes) {
    group.place().fail("its arrays do not suit the split's cases, so the file is damaged");
  }
  foreground.read_directly();
  values.read_directly();
  auto stored = std::make_unique<StoredSummaries>(
      StoredSummaries{std::vector<ChannelStatistics>(cases.size() * channels),
                      {read_all_numbers(counts), *images, *masks},
                      std::move(foreground),
                      std::move(values)});
  statistics.read({0, std::ssize(cases)}, reinterpret_cast<double*>(stored->statistics.data()));
  return stored;
}

}  // namespace convoy
