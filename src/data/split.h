#pragma once

#include "convoy/io/axis_order.h"
#include "extras.h"
#include "labels.h"
#include "packing.h"

namespace convoy {

/// One split of one file, whose arrays' types and shapes are known to agree. Reading does not
/// allocate, and is for one thread at a time. Failures throw InputError.
class Split {
 public:
  explicit Split(const DatasetLocation& location);

  const DatasetInfo& info() const { return info_; }
  const AxisOrder& axes() const { return axes_; }

  /// Every shard of a dataset has the same names, and many may be open at once.
  void drop_class_names() { info_.classes = std::vector<std::string>(); }

  /// As in h5::Array, for the images and the extras.
  void stop_reading_ahead() const { images_.stop_reading_ahead(); }
  void drop_cached_pages() const {
    images_.drop_cached_pages();
    if (extras_) extras_->array().drop_cached_pages();
  }

  /// As in Dataset.
  void require_written() const;

  /// Each image, channels last, and then its extra. `limit` is as in Extras.
  void read_rows(Range rows, std::byte* out, int64_t limit);
  /// As in Extras, if there are any.
  void read_extras(Range rows, std::byte* first, int64_t stride, int64_t limit) {
    if (extras_) extras_->read(rows, first, stride, limit);
  }

  /// As in Dataset.
  bool read_scattered(Range rows, std::span<std::byte* const> images);

  /// As in Labels.
  void read_labels(Range rows, double* labels) { stored_labels().read(rows, labels); }
  [[noreturn]] void refuse_label(int64_t row, double label, int64_t limit) {
    stored_labels().refuse(row, label, limit);
  }

 private:
  Labels& stored_labels();
  void read_images(Range rows, std::byte* images);
  void read_run(Range stored, std::byte* images);
  void check_reals(Range stored, const std::byte* images) const;

  h5::File file_;
  Arrays arrays_;
  h5::Array images_;
  AxisOrder axes_;
  Packing packing_;
  std::unique_ptr<Labels> labels_;
  std::unique_ptr<Extras> extras_;
  DatasetInfo info_;
  bool unit_pixels_;
  int64_t row_bytes_ = 0;             // of an image
  std::vector<std::byte> unordered_;  // Rows as they are stored; empty where that is channels last.
};

}  // namespace convoy
