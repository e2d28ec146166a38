#include <atomic>
#include <cstring>
#include <limits>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/data/dataset.h"
#include "convoy/data/features.h"

namespace convoy {
namespace {

constexpr uint64_t pixel_key = 1;
constexpr uint64_t label_key = 2;

/// A scrambled counter: one multiplication per eight pixels, so benchmarks time the model.
void fill_with_noise(uint64_t counter, std::byte* pixels, int64_t count) {
  const auto next_word = [&counter] {
    constexpr uint64_t odd_constant = 0x9e3779b97f4a7c15;
    counter += odd_constant;
    const uint64_t word = (counter ^ (counter >> 32)) * odd_constant;
    return word ^ (word >> 32);
  };
  for (; count >= 8; count -= 8, pixels += 8) {
    const uint64_t word = next_word();
    std::memcpy(pixels, &word, 8);
  }
  const uint64_t word = next_word();
  std::memcpy(pixels, &word, count);
}

class SyntheticDataset final : public Dataset {
 public:
  SyntheticDataset(const Shape& image_shape, int64_t rows, int64_t classes,
                   const RowContent& content, DType type)
      : info_{.name = "synthetic data",
              .rows = rows,
              .image_shape = image_shape,
              .pixel_type = type},
        classes_(classes),
        content_(content) {
    using Kind = RowContent::Kind;
    info_.has_labels = classes > 0 && content.kind == Kind::label;
    if (type == DType::i32) {
      ++info_.image_shape[0];
      info_.vocabulary = classes;
    } else if (content.kind == Kind::targets) {
      info_.extra = {field::targets, {classes}, DType::f32};
    } else if (content.kind == Kind::mask) {
      info_.extra = {field::mask, image_shape, DType::u16};
      info_.extra.shape.back() = 1;
    } else if (content.kind == Kind::captions) {
      info_.extra = {field::captions, {content.words}, DType::i32};
    }
  }

  const DatasetInfo& info() const override { return info_; }

  void read(Range rows, RowBuffer& out, int64_t first) override {
    ensure(0 <= rows.begin && rows.end <= info_.rows, "the rows lie inside the dataset");
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      fill_row(row, out, first + row - rows.begin);
    }
  }

  void limit_labels(int64_t count) override { label_limit_ = count; }

 private:
  void fill_row(int64_t row, RowBuffer& out, int64_t place) const {
    const uint64_t key = hash64(pixel_key, row);
    const auto fill = [&](const char* name, const Shape& shape, const auto& value_of) {
      auto* values = out.find<decltype(value_of(0))>(name, place);
      const int64_t count = values != nullptr ? element_count(shape) : 0;
      for (int64_t i = 0; i < count; ++i) values[i] = value_of(hash64(key, i));
    };
    if (info_.pixel_type == DType::f32) {
      fill(field::image, info_.image_shape,
           [](uint64_t bits) { return static_cast<float>(bits % 256) / 255; });
    } else if (auto* image = out.find(field::image, place)) {
      fill_with_noise(key, image, info_.image_bytes());
    }
    if (auto* label = out.find<int32_t>(field::label, place)) {
      *label = info_.has_labels ? class_of(hash64(label_key, row)) : 0;
    }
    const Shape& extra = info_.extra.shape;
    fill(field::tokens, info_.image_shape, [&](uint64_t bits) { return class_of(bits); });
    fill(field::targets, extra, [](uint64_t bits) { return static_cast<float>(bits % 2); });
    fill(field::mask, extra,
         [&](uint64_t bits) { return static_cast<uint16_t>(class_of(bits) + 1); });
    fill(field::captions, extra,
         [&](uint64_t bits) { return static_cast<int32_t>(bits % content_.buckets); });
  }

  int32_t class_of(uint64_t bits) const {
    const auto label = static_cast<int32_t>(bits % classes_);
    if (label < label_limit_) return label;
    throw InputError("the synthetic data has {} classes, but the model has {}; make the two equal",
                     classes_, count_of(label_limit_.load(), "output"));
  }

  DatasetInfo info_;
  int64_t classes_;
  RowContent content_;
  std::atomic<int64_t> label_limit_ = std::numeric_limits<int64_t>::max();
};

std::unique_ptr<Dataset> made_up_dataset(const Shape& image_shape, int64_t rows, int64_t classes,
                                         const RowContent& content, DType type) {
  if (rows < 1 || element_count(image_shape) < 1 || classes < 0 ||
      classes > std::numeric_limits<int32_t>::max()) {
    throw InputError(
        "cannot make {} synthetic samples of {} in {} classes; use positive sizes and under 2^31 "
        "classes",
        rows, format_shape(image_shape), classes);
  }
  return std::make_unique<SyntheticDataset>(image_shape, rows, classes, content, type);
}

}  // namespace

std::unique_ptr<Dataset> synthetic_dataset(const Shape& image_shape, int64_t rows, int64_t classes,
                                           const RowContent& content) {
  return made_up_dataset(image_shape, rows, classes, content,
                         image_shape.size() == 1 ? DType::i32 : DType::u8);
}

std::unique_ptr<Dataset> synthetic_numbers(const Shape& sample, int64_t rows, int64_t classes,
                                           const RowContent& content) {
  return made_up_dataset(sample, rows, classes, content, DType::f32);
}

}  // namespace convoy
