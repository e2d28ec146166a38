#pragma once

#include "convoy/io/axis_order.h"
#include "extras.h"
#include "labels.h"
#include "stored_split.h"

namespace convoy {

/// A split with images, whose arrays' types and shapes are known to agree.
class Split final : public StoredSplit {
 public:
  /// `shards` is as for StoredSplit::open().
  explicit Split(const DatasetLocation& location, int64_t shards = 1);
  Split(h5::File file, const DatasetLocation& location, int64_t shards);

  const AxisOrder& axes() const { return axes_; }

  void stop_reading_ahead() override;
  void drop_cached_pages() override;
  void require_written() const override;
  void read(Range rows, RowBuffer& out, int64_t first, int64_t limit) override;
  /// It reads nothing where the images would have to be converted, or have an extra.
  bool read_scattered(Range rows, RowBuffer& out, std::span<const int64_t> places,
                      int64_t limit) override;

  /// These serve a reader of parts of rows. The extras are null where there are none.
  h5::Array& images() { return images_; }
  Extras* extras() { return extras_.get(); }
  int64_t stored_row(int64_t row) const { return arrays_.image_rows.run_at({row, row + 1}).begin; }
  /// Unpacks and checks pixels of info().pixel_type, which come from `stored_row` on.
  void decode_pixels(int64_t stored_row, std::span<std::byte> pixels);

  /// Reads the labels as they are stored, less the first class's.
  void read_labels(Range rows, double* labels) { stored_labels().read(rows, labels); }

 private:
  std::vector<h5::Array*> stored_arrays() override;
  void read_images(Range rows, std::byte* images);
  void read_classes(Range rows, int32_t* labels, int64_t limit);
  Labels& stored_labels();
  void describe_images();
  /// The most rows that one read fetches, where the samples do not lie along the first axis.
  int64_t rows_across_axes() const;
  void read_run(Range stored, std::byte* images);
  void check_reals(int64_t stored_row, std::span<const std::byte> pixels) const;

  Arrays arrays_;
  h5::Array images_;
  AxisOrder axes_;
  Packing packing_;
  std::unique_ptr<Labels> labels_;
  std::unique_ptr<Extras> extras_;
  bool unit_pixels_;
  int64_t row_bytes_ = 0;  // of an image
};

}  // namespace convoy
