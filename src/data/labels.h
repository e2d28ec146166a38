#pragma once

#include <cmath>

#include "foreign/locate.h"

namespace convoy {

/// Whether a stored value is a whole number in [0, limit). Labels are read as double, because HDF5
/// would silently clamp or round what an integer cannot hold.
inline bool is_label(double value, int64_t limit) {
  return value >= 0 && value < static_cast<double>(limit) && value == std::floor(value);
}

/// A split's labels, stored as a vector, a column, a row or a one-hot matrix.
class Labels {
 public:
  /// Throws InputError unless there is one for each of `rows` images.
  Labels(h5::Array array, RowChoice choice, int64_t rows, int64_t first_label);

  const h5::Array& array() const { return array_; }
  size_t axis() const { return axis_; }
  int64_t buffer_bytes() const;

  /// As in h5::Array, for a split of `rows`.
  void require_written(int64_t rows) const { array_.require_written(choice_.reach(rows), axis_); }

  /// Class numbers from 0, unchecked. A row that is not one-hot gives NaN. It does not allocate.
  void read(Range rows, double* labels);

  /// For a `label` that read() gave.
  [[noreturn]] void refuse(int64_t row, double label, int64_t limit) const;

 private:
  void read_one_hot(Range stored, double* labels);

  h5::Array array_;
  RowChoice choice_;
  double first_label_;
  size_t axis_ = 0;
  int64_t width_ = 1;  // values for each image
  std::vector<double> matrix_;
};

}  // namespace convoy
