#include "convoy/data/dataset.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "split.h"

namespace convoy {
namespace {

/// Turns `channels` planes of `pixels` values into interleaved pixels.
template <size_t value_bytes>
void interleave(const std::byte* planes, int64_t channels, int64_t pixels, std::byte* image) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      std::memcpy(image + (pixel * channels + channel) * value_bytes,
                  planes + (channel * pixels + pixel) * value_bytes, value_bytes);
    }
  }
}

class FileDataset final : public Dataset {
 public:
  explicit FileDataset(const DatasetLocation& location)
      : file_(open_dataset_file(location.file)),
        split_(open_split(file_, location)),
        row_bytes_(split_.info.image_bytes()) {
    if (split_.channels_first && split_.info.image_shape.back() > 1) planes_.resize(row_bytes_);
  }

  const DatasetInfo& info() const override { return split_.info; }

  void read(Range rows, std::byte* images, int32_t* labels) override {
    if (rows.empty()) return;
    const std::lock_guard lock(mutex_);
    split_.images.read(rows, split_.info.pixel_type, images);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      std::byte* image = images + (row - rows.begin) * row_bytes_;
      if (split_.info.pixel_type == DType::f32) check_finite(row, image);
      if (!planes_.empty()) move_channels_last(image);
    }
    if (split_.labels) {
      read_labels(*split_.labels, rows, labels);
    } else {
      std::fill_n(labels, rows.size(), 0);
    }
  }

  void limit_labels(int64_t count) override {
    const std::lock_guard lock(mutex_);
    label_limit_ = std::min<int64_t>(count, std::numeric_limits<int32_t>::max());
  }

 private:
  void check_finite(int64_t row, const std::byte* image) const {
    for (int64_t offset = 0; offset < row_bytes_; offset += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, image + offset, sizeof value);
      if (std::isfinite(value)) continue;
      split_.images.place().fail(cat("row ", row, " has a pixel that is NaN or infinite as ",
                                     "float32; repair or remove that row"));
    }
  }

  void move_channels_last(std::byte* image) {
    std::copy_n(image, row_bytes_, planes_.data());
    const int64_t value_bytes = size_of(split_.info.pixel_type);
    const int64_t channels = split_.info.image_shape.back();
    const int64_t pixels = row_bytes_ / value_bytes / channels;
    if (value_bytes == 1) interleave<1>(planes_.data(), channels, pixels, image);
    if (value_bytes == 2) interleave<2>(planes_.data(), channels, pixels, image);
    if (value_bytes == 4) interleave<4>(planes_.data(), channels, pixels, image);
  }

  void read_labels(const h5::Array& stored, Range rows, int32_t* labels) const {
    std::array<double, 1024> values;
    for (int64_t first = rows.begin; first < rows.end; first += std::ssize(values)) {
      const Range part{first, std::min(rows.end, first + std::ssize(values))};
      stored.read(part, values.data());
      for (int64_t row = part.begin; row < part.end; ++row) {
        const double label = values[row - first];
        if (!is_label(label, label_limit_)) {
          stored.place().fail(cat("row ", row, " has the label ", label,
                                  ", but labels must be whole numbers from 0 to ", label_limit_ - 1,
                                  "; check the labels and the model's number of outputs"));
        }
        labels[row - rows.begin] = static_cast<int32_t>(label);
      }
    }
  }

  h5::File file_;
  Split split_;
  int64_t row_bytes_;
  std::mutex mutex_;               // Guards the members below.
  std::vector<std::byte> planes_;  // One row as stored; empty unless rows need transposing.
  int64_t label_limit_ = std::numeric_limits<int32_t>::max();
};

}  // namespace

std::unique_ptr<Dataset> open_dataset(const DatasetLocation& location) {
  return std::make_unique<FileDataset>(location);
}

std::string fingerprint(Dataset& dataset) {
  const DatasetInfo& info = dataset.info();
  Hasher hasher;
  for (const std::string& name : info.classes) hasher.add(name);
  std::vector<std::byte> image(info.image_bytes());
  const int64_t samples = std::min<int64_t>(info.rows, 32);
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t row = share_of({0, info.rows}, samples, i).begin;
    int32_t label = 0;
    dataset.read({row, row + 1}, image.data(), &label);
    hasher.add(image.data(), std::ssize(image));
    hasher.add(&label, sizeof label);
  }
  return cat(info.rows, " samples of ", format_shape(info.image_shape), ' ',
             name_of(info.pixel_type), ", hash ", hasher.hex());
}

}  // namespace convoy
