#include <atomic>
#include <cstring>
#include <limits>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/data/dataset.h"
#include "convoy/io/unaligned.h"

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
                   const RowContent& content)
      : info_{.name = "synthetic data", .rows = rows, .image_shape = image_shape},
        classes_(classes),
        content_(content) {
    using Kind = RowContent::Kind;
    info_.has_labels = classes > 0 && content.kind == Kind::label;
    if (is_text()) {
      ++info_.image_shape[0];
      info_.pixel_type = DType::i32;
      info_.vocabulary = classes;
    } else if (content.kind == Kind::targets) {
      info_.extra_shape = {classes};
    } else if (content.kind == Kind::mask) {
      info_.extra_shape = image_shape;
      info_.extra_shape.back() = 1;
      info_.extra_type = DType::u16;
    } else if (content.kind == Kind::captions) {
      info_.extra_shape = {content.words};
      info_.extra_type = DType::i32;
    }
  }

  const DatasetInfo& info() const override { return info_; }

  void read(Range rows, std::byte* images, int32_t* labels) override {
    ensure(0 <= rows.begin && rows.end <= info_.rows, "the rows lie inside the dataset");
    const int64_t row_bytes = info_.row_bytes();
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t index = row - rows.begin;
      fill_row(row, images + index * row_bytes);
      labels[index] = info_.has_labels ? class_of(hash64(label_key, row)) : 0;
    }
  }

  void limit_labels(int64_t count) override { label_limit_ = count; }

 private:
  bool is_text() const { return info_.image_shape.size() == 1; }

  void fill_row(int64_t row, std::byte* out) const {
    const uint64_t key = hash64(pixel_key, row);
    const auto fill = [&](const Shape& shape, const auto& value_of) {
      for (int64_t i = 0, count = element_count(shape); i < count; ++i) {
        store_unaligned(out, i, value_of(hash64(key, i)));
      }
    };
    if (is_text()) return fill(info_.image_shape, [&](uint64_t bits) { return class_of(bits); });
    fill_with_noise(key, out, info_.image_bytes());
    out += info_.image_bytes();
    if (content_.kind == RowContent::Kind::targets) {
      fill(info_.extra_shape, [](uint64_t bits) { return static_cast<float>(bits % 2); });
    } else if (content_.kind == RowContent::Kind::mask) {
      fill(info_.extra_shape,
           [&](uint64_t bits) { return static_cast<uint16_t>(class_of(bits) + 1); });
    } else if (content_.kind == RowContent::Kind::captions) {
      fill(info_.extra_shape,
           [&](uint64_t bits) { return static_cast<int32_t>(bits % content_.buckets); });
    }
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

}  // namespace

std::unique_ptr<Dataset> synthetic_dataset(const Shape& image_shape, int64_t rows, int64_t classes,
                                           const RowContent& content) {
  if (rows < 1 || element_count(image_shape) < 1 || classes < 0 ||
      classes > std::numeric_limits<int32_t>::max()) {
    throw InputError(
        "cannot make {} synthetic samples of {} in {} classes; use positive sizes and under 2^31 "
        "classes",
        rows, format_shape(image_shape), classes);
  }
  return std::make_unique<SyntheticDataset>(image_shape, rows, classes, content);
}

}  // namespace convoy
