#pragma once

#include "convoy/io/axis_order.h"
#include "extras.h"
#include "labels.h"
#include "packing.h"

namespace convoy {

/// One split of one file, whose arrays' types and shapes are known to agree. Any thread may read,
/// and takes its buffers from ReadScratch. Failures throw InputError.
class Split {
 public:
  /// The dataset's `shards` divide the memory for labels and for chunks' addresses among them.
  explicit Split(const DatasetLocation& location, int64_t shards = 1);

  const DatasetInfo& info() const { return info_; }
  const AxisOrder& axes() const { return axes_; }

  Concurrency concurrency() const { return concurrency_; }

  /// Closes the file in HDF5, which holds much memory for it, if all arrays can be read without the
  /// library. Then require_written() must not be called. See h5::Array::leave_library().
  void leave_library(bool keeps_descriptors);
  /// The same for a caller that has had all arrays leave the library.
  void close_file() { file_.reset(); }
  bool is_open_in_library() const { return file_.has_value(); }

  /// Once it has left the library, this part of info().reading_bytes holds decoded rows.
  int64_t slab_bytes();
  /// Gives that up for the slabs of a like shard, and returns by how much those grow.
  int64_t share_slabs_with(Split& other);

  /// Every shard of a dataset has the same names, and many may be open at once.
  void drop_class_names() { info_.classes = std::vector<std::string>(); }

  /// These pass the call on to the HDF5 arrays.
  void stop_reading_ahead() const { images_.stop_reading_ahead(); }
  void drop_cached_pages() const {
    images_.drop_cached_pages();
    if (extras_) extras_->array().drop_cached_pages();
  }

  /// Throws if a part of an array was never written.
  void require_written() const;

  /// Reads the images, channels last.
  void read_images(Range rows, std::byte* images);
  /// Reads the extras, which the split must have. A mask's classes must be below `limit`.
  void read_extras(Range rows, std::byte* out, int64_t limit) { extras_->read(rows, out, limit); }

  /// Reads each image to a place of its own, unless it would have to be converted or has an extra.
  bool read_scattered(Range rows, std::span<std::byte* const> images);

  /// These serve a reader of parts of rows. The extras are null where there are none.
  h5::Array& images() { return images_; }
  Extras* extras() { return extras_.get(); }
  int64_t stored_row(int64_t row) const { return arrays_.image_rows.run_at({row, row + 1}).begin; }
  /// Unpacks and checks pixels of info().pixel_type, which come from `stored_row` on.
  void decode_pixels(int64_t stored_row, std::span<std::byte> pixels);

  /// These pass the call on to Labels.
  void read_labels(Range rows, double* labels) { stored_labels().read(rows, labels); }
  [[noreturn]] void refuse_label(int64_t row, double label, int64_t limit) {
    stored_labels().refuse(row, label, limit);
  }

 private:
  std::vector<h5::Array*> stored_arrays();
  Labels& stored_labels();
  void describe_images();
  /// The most rows that one read fetches, where the samples do not lie along the first axis.
  int64_t rows_across_axes() const;
  void read_run(Range stored, std::byte* images);
  void check_reals(int64_t stored_row, std::span<const std::byte> pixels) const;

  std::optional<h5::File> file_;
  Arrays arrays_;
  h5::Array images_;
  AxisOrder axes_;
  Packing packing_;
  std::unique_ptr<Labels> labels_;
  std::unique_ptr<Extras> extras_;
  DatasetInfo info_;
  bool unit_pixels_;
  int64_t row_bytes_ = 0;  // of an image
  Concurrency concurrency_ = Concurrency::none;
};

}  // namespace convoy
