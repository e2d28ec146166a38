#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/data/cases.h"

namespace convoy {
namespace {

class SyntheticCases final : public StoredCases {
 public:
  SyntheticCases(const Shape& image_shape, int64_t count, int64_t classes,
                 const RowContent& content)
      : format_{image_shape.size() - 1, image_shape.back()},
        case_{"synthetic data", extents_in(image_shape, format_.axes)},
        statistics_(format_.channels, {127.5, std::sqrt((256.0 * 256 - 1) / 12), 0, 255}),
        classes_(classes) {
    if (content.kind == RowContent::Kind::mask) format_.extra = {field::mask, {1}, DType::u16};
    if (content.kind == RowContent::Kind::targets) format_.extra = {field::targets, {classes}};
    info_ = {.name = case_.name,
             .rows = count,
             .image_shape = image_shape,
             .extra = format_.extra_field(case_.extents)};
    info_.case_bytes = info_.bytes();
  }

  const CaseFormat& format() const override { return format_; }
  int64_t count() const override { return info_.rows; }
  const Case& at(int64_t /*index*/) const override { return case_; }
  const DatasetInfo& info() const override { return info_; }
  Concurrency concurrency() const override { return Concurrency::none; }
  void require_written() override {}
  void bypass_page_cache() override {}
  void use_page_cache() override {}
  void summarise() override {}
  void limit_labels(int64_t count) override { label_limit_ = count; }
  std::span<const ChannelStatistics> statistics(int64_t /*index*/) override { return statistics_; }

  void read_image(int64_t index, const Box& box, std::byte* out) override {
    fill(hash64(index, "image"), box, format_.channels, out,
         [](uint32_t bits) { return static_cast<std::byte>(bits); });
  }

  void read_extra(int64_t index, const Box& box, std::byte* out) override {
    const uint64_t key = hash64(index, "extra");
    if (format_.extra.name == field::targets) {
      return fill(key, box, classes_, reinterpret_cast<float*>(out),
                  [](uint32_t bits) { return static_cast<float>(bits % 2); });
    }
    if (classes_ > label_limit_) {
      throw InputError(
          "the synthetic data has {} classes, but the model has {}; make the two equal", classes_,
          count_of(label_limit_.load(), "output"));
    }
    fill(key, box, 1, reinterpret_cast<uint16_t*>(out), [&](uint32_t bits) {
      return static_cast<uint16_t>((bits * uint64_t(classes_) >> 32) + 1);
    });
  }

  /// Any patch of noise has all classes.
  std::optional<Extents> foreground_position(int64_t /*index*/, uint64_t /*random*/) override {
    return std::nullopt;
  }

  std::vector<double> class_positions() override {
    const auto positions = static_cast<double>(count() * positions_in(case_.extents));
    return std::vector<double>(classes_, positions / static_cast<double>(classes_));
  }

  std::vector<float> foreground_values() override { return {}; }

  std::string content_hash(bool /*distrusts*/) override {
    Hasher hasher;
    hasher.add(&classes_, sizeof classes_);
    return hasher.hex();
  }

 private:
  /// Each value is value_of(random bits), which depend only on `key` and its place in the case.
  template <class Value, class ValueOf>
  void fill(uint64_t key, const Box& box, int64_t channels, Value* out,
            const ValueOf& value_of) const {
    constexpr uint64_t odd_constant = 0x9e3779b97f4a7c15;
    for (int64_t line = 0; line < box.size[0] * box.size[1]; ++line) {
      const uint64_t line_key = hash64(hash64(key, box.corner[0] + line / box.size[1]),
                                       box.corner[1] + line % box.size[1]);
      for (int64_t i = box.corner[2] * channels; i < box.along(2).end * channels; ++i) {
        const uint64_t counter = line_key + i * odd_constant;
        *out++ = value_of(static_cast<uint32_t>((counter ^ (counter >> 32)) * odd_constant >> 32));
      }
    }
  }

  CaseFormat format_;
  Case case_;
  std::vector<ChannelStatistics> statistics_;
  int64_t classes_;
  DatasetInfo info_;
  std::atomic<int64_t> label_limit_ = most_mask_classes;
};

}  // namespace

std::unique_ptr<StoredCases> synthetic_cases(const Shape& image_shape, int64_t count,
                                             int64_t classes, const RowContent& content) {
  return std::make_unique<SyntheticCases>(image_shape, count, classes, content);
}

}  // namespace convoy
