#include "convoy/data/dataset_writer.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "convoy/base/error.h"
#include "split.h"

namespace convoy {
namespace {

/// Exact sums of one channel's values, so that no order of addition can change the statistics.
class ChannelSums {
 public:
  /// Adds the value at byte `first`, and those every `stride` bytes after it.
  template <class Value>
  void add(std::span<const std::byte> values, int64_t first, int64_t stride) {
    full_scale_ = std::numeric_limits<Value>::max();
    Wide sum = 0;
    Wide squares = 0;
    for (int64_t offset = first; offset < std::ssize(values); offset += stride) {
      Value value = 0;
      std::memcpy(&value, values.data() + offset, sizeof value);
      const uint64_t square = uint64_t{value} * value;
      sum += value;
      squares += square;
    }
    count_ += std::ssize(values) / stride;
    sum_ += sum;
    squares_ += squares;
  }

  double mean() const { return scaled(static_cast<double>(sum_)); }

  double deviation() const {
    return scaled(std::sqrt(static_cast<double>(count_ * squares_ - sum_ * sum_)));
  }

 private:
  using Wide = __uint128_t;  // Enough for 2^48 values of 16 bits.

  double scaled(double total) const { return total / static_cast<double>(count_) / full_scale_; }

  Wide count_ = 0;
  Wide sum_ = 0;
  Wide squares_ = 0;
  double full_scale_ = 1;
};

Shape stored_shape(const SplitHeader& header) {
  Shape shape = header.image_shape;
  shape.insert(shape.begin(), header.rows);
  return shape;
}

class SplitWriter {
 public:
  SplitWriter(h5::File& file, const SplitHeader& header)
      : group_(file.make_group(header.name)),
        images_(group_.make_array("images", stored_shape(header), header.pixel_type)),
        pixel_type_(header.pixel_type),
        row_bytes_(byte_count(header.image_shape, header.pixel_type)),
        sums_(header.image_shape.back()) {
    // The shape alone does not tell the layout of very small images.
    images_.set_attribute("layout", "nhwc");
    if (!header.labels.empty()) {
      group_.make_array("labels", {header.rows}, DType::i32)
          .write({0, header.rows}, DType::i32, header.labels.data());
    }
    if (!header.names.empty()) group_.make_text_array("names", header.names);
  }

  void append(std::span<const std::byte> images) {
    ensure(std::ssize(images) % row_bytes_ == 0, "whole rows are appended");
    const Range rows{written_, written_ + std::ssize(images) / row_bytes_};
    images_.write(rows, pixel_type_, images.data());
    written_ = rows.end;
    const int64_t channels = std::ssize(sums_);
    for (int64_t channel = 0; channel < channels; ++channel) {
      if (pixel_type_ == DType::u8) {
        sums_[channel].add<uint8_t>(images, channel, channels);
      } else {
        sums_[channel].add<uint16_t>(images, 2 * channel, 2 * channels);
      }
    }
  }

  void finish() {
    ensure(written_ == images_.shape()[0], "a split has all its rows");
    Tree means = Tree::list();
    Tree deviations = Tree::list();
    for (const ChannelSums& sums : sums_) {
      means.push(sums.mean());
      deviations.push(sums.deviation());
    }
    group_.set_attribute("mean", means);
    group_.set_attribute("std", deviations);
  }

 private:
  h5::Group group_;
  h5::Array images_;
  DType pixel_type_;
  int64_t row_bytes_;
  int64_t written_ = 0;
  std::vector<ChannelSums> sums_;
};

void check_header(const SplitHeader& header) {
  ensure(header.pixel_type == DType::u8 || header.pixel_type == DType::u16, "pixels are integers");
  ensure(header.rows > 0 && !header.image_shape.empty() && element_count(header.image_shape) > 0,
         "a split is not empty");
  ensure(header.labels.empty() || std::ssize(header.labels) == header.rows, "each row has a label");
  ensure(header.names.empty() || std::ssize(header.names) == header.rows, "each row has a name");
}

}  // namespace

struct DatasetWriter::State {
  explicit State(const Path& path)
      : pending(path), file(h5::File::create(pending.temporary(), path)) {}

  void finish_split() {
    if (split) split->finish();
    split.reset();
  }

  PendingFile pending;
  h5::File file;
  std::unique_ptr<SplitWriter> split;
};

DatasetWriter::DatasetWriter(const Path& path, const std::vector<std::string>& classes,
                             const Tree& preprocessing)
    : state_(std::make_unique<State>(path)) {
  state_->file.set_attribute("format_version", dataset_format_version);
  state_->file.set_attribute("preprocessing", to_json(preprocessing));
  if (!classes.empty()) state_->file.make_text_array("classes", classes);
}

DatasetWriter::~DatasetWriter() = default;

void DatasetWriter::begin_split(const SplitHeader& header) {
  check_header(header);
  state_->finish_split();
  state_->split = std::make_unique<SplitWriter>(state_->file, header);
}

void DatasetWriter::append(std::span<const std::byte> images) {
  ensure(state_->split != nullptr, "a split was begun");
  state_->split->append(images);
}

void DatasetWriter::publish() {
  state_->finish_split();
  state_->file.close();
  state_->pending.publish();
}

}  // namespace convoy
