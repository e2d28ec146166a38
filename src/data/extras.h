#pragma once

#include "convoy/data/dataset.h"
#include "convoy/io/axis_order.h"
#include "foreign/locate.h"
#include "mask_decoder.h"
#include "packing.h"

namespace convoy {

/// A split's targets, masks or captions, in the form that convoy/base/field.h describes. Any
/// thread may read.
class Extras {
 public:
  /// Null where the content has none. Throws InputError unless they suit the split's images, which
  /// `image_axes` and `info` describe. It adds their shape and their memory to `info`. The dataset
  /// has `shards` such arrays.
  static std::unique_ptr<Extras> open(const h5::File& file, const Arrays& arrays,
                                      const DatasetLocation& location, const AxisOrder& image_axes,
                                      DatasetInfo& info, int64_t shards);

  /// `axes` is given where the stored values are not channels last.
  Extras(h5::Array array, RowChoice choice, const DatasetLocation& location, int64_t width,
         std::optional<AxisOrder> axes);

  h5::Array& array() { return array_; }

  /// What they allow. Threads can share an array that the library reads, unless it keeps a slab.
  Concurrency concurrency() const;

  void require_written(Range stored) const { array_.require_written(stored, sample_axis()); }

  /// A mask's classes must be below `limit`. Only captions allocate.
  void read(Range rows, std::byte* out, int64_t limit);

  /// Does to some stored numbers of one row what read() does to all of them.
  void decode(int64_t stored_row, std::span<const double> values, int64_t limit, std::byte* out);

 private:
  size_t sample_axis() const { return axes_ ? axes_->sample_axis() : 0; }
  void add_memory_to(DatasetInfo& info) const;
  void read_numbers(Range stored, int64_t limit, std::byte* out);
  void read_captions(Range stored, int32_t* out) const;
  void write_targets(int64_t row, std::span<const double> values, float* out) const;
  void write_words(std::span<const Tree> captions, int32_t* out) const;

  h5::Array array_;
  Packing packing_;
  RowChoice choice_;
  RowContent content_;
  MaskDecoder masks_;
  int64_t width_;  // stored values in a row
  std::optional<AxisOrder> axes_;
  int64_t rows_per_read_;
};

}  // namespace convoy
