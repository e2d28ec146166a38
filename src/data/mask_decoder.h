#pragma once

#include <span>

#include "convoy/data/dataset.h"
#include "convoy/io/hdf5/h5.h"

namespace convoy {

/// On an array of masks, the value that marks a position without a class.
constexpr const char* no_class_attribute = "no_class";

/// Turns the stored numbers of masks into the form that convoy/base/field.h describes.
class MaskDecoder {
 public:
  MaskDecoder(const h5::Array& masks, const DatasetLocation& location);

  /// `Value` is uint8_t, uint16_t or double. Throws InputError, which names the `row`, unless all
  /// classes are below `limit`.
  template <class Value>
  void decode(int64_t row, std::span<const Value> values, int64_t limit, uint16_t* out) const;

 private:
  h5::Place place_;
  double first_label_;
  double ignored_;  // These two are NaN where there is no such value.
  double no_class_;
};

}  // namespace convoy
