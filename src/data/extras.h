#pragma once

#include "convoy/data/dataset.h"
#include "convoy/io/axis_order.h"
#include "foreign/locate.h"
#include "packing.h"

namespace convoy {

/// A split's targets, masks or captions, in the form that convoy/base/field.h describes.
class Extras {
 public:
  /// Null where the content has none. Throws InputError unless they suit the split's images, which
  /// `image_axes` and `info` describe. It adds their shape and their memory to `info`.
  static std::unique_ptr<Extras> open(const h5::File& file, const Arrays& arrays,
                                      const DatasetLocation& location, const AxisOrder& image_axes,
                                      DatasetInfo& info);

  /// `axes` is given where the stored values are not channels last.
  Extras(h5::Array array, RowChoice choice, const DatasetLocation& location, int64_t width,
         std::optional<AxisOrder> axes);

  const h5::Array& array() const { return array_; }

  void require_written(Range stored) const {
    array_.require_written(stored, axes_ ? axes_->sample_axis() : 0);
  }

  /// A mask's classes must be below `limit`. Only captions allocate.
  void read(Range rows, std::byte* out, int64_t limit);

 private:
  /// Fills `values_`, channels last.
  void read_values(Range stored);
  void write_targets(int64_t row, const double* values, float* out);
  void write_mask(int64_t row, const double* values, int64_t limit, uint16_t* out) const;
  void write_words(int64_t row, int32_t* out) const;

  h5::Array array_;
  Packing packing_;
  RowChoice choice_;
  RowContent content_;
  double first_label_;
  int64_t width_;               // stored values in a row
  std::vector<double> values_;  // some rows of them
  std::optional<AxisOrder> axes_;
  std::vector<double> unordered_;  // the same as they are stored; empty without `axes_`
};

}  // namespace convoy
