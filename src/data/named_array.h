#pragma once

#include "convoy/data/dataset.h"
#include "convoy/io/hdf5/h5.h"
#include "packing.h"

namespace convoy {

/// An array that a job reads by its name, and with its values as they are stored. Any thread may
/// read. Failures throw InputError.
class NamedArray {
 public:
  /// The dataset has `shards` such arrays.
  NamedArray(h5::Array array, const std::string& name, const RowContent& content, int64_t shards);

  const Field& field() const { return field_; }
  int64_t rows() const { return array_.shape()[0]; }
  h5::Array& array() { return array_; }
  const h5::Array& array() const { return array_; }

  /// Adds its field and its memory.
  void describe(DatasetInfo& info) const;

  /// Refuses reals that are not finite, integers beyond largest_exact_integer, and indices
  /// that the module cannot look up.
  void read(Range rows, std::byte* out);

 private:
  void check_integer(int64_t row, int64_t value) const;

  h5::Array array_;
  Packing packing_;
  Field field_;
  std::optional<IndexRange> indices_;
};

}  // namespace convoy
