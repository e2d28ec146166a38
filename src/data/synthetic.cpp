#include <atomic>
#include <cstring>
#include <limits>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/data/dataset.h"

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
  SyntheticDataset(const Shape& image_shape, int64_t rows, int64_t classes)
      : info_{.name = "synthetic data",
              .rows = rows,
              .image_shape = image_shape,
              .has_labels = classes > 0},
        classes_(classes) {}

  const DatasetInfo& info() const override { return info_; }

  void read(Range rows, std::byte* images, int32_t* labels) override {
    ensure(0 <= rows.begin && rows.end <= info_.rows, "the rows lie inside the dataset");
    const int64_t row_bytes = info_.image_bytes();
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t index = row - rows.begin;
      fill_with_noise(hash64(pixel_key, row), images + index * row_bytes, row_bytes);
      labels[index] = info_.has_labels ? label_of(row) : 0;
    }
  }

  void limit_labels(int64_t count) override { label_limit_ = count; }

 private:
  int32_t label_of(int64_t row) const {
    const auto label = static_cast<int32_t>(hash64(label_key, row) % classes_);
    if (label < label_limit_) return label;
    throw InputError(cat("the synthetic data has ", classes_, " classes, but the model has ",
                         count_of(label_limit_.load(), "output"), "; make the two equal"));
  }

  DatasetInfo info_;
  int64_t classes_;
  std::atomic<int64_t> label_limit_ = std::numeric_limits<int64_t>::max();
};

}  // namespace

std::unique_ptr<Dataset> synthetic_dataset(const Shape& image_shape, int64_t rows,
                                           int64_t classes) {
  if (rows < 1 || element_count(image_shape) < 1 || classes < 0 ||
      classes > std::numeric_limits<int32_t>::max()) {
    throw InputError(cat("cannot make ", rows, " synthetic samples of ", format_shape(image_shape),
                         " in ", classes, " classes; use positive sizes and under 2^31 classes"));
  }
  return std::make_unique<SyntheticDataset>(image_shape, rows, classes);
}

}  // namespace convoy
