// netCDF's conventions for values that are packed into integers, and for missing ones.
#pragma once

#include <atomic>

#include "convoy/io/hdf5/h5.h"

namespace convoy {

/// From a single number or a list, which is how netCDF stores even one. None for any other value.
std::vector<double> numbers_in_attribute(const h5::Array& array, const char* name);

/// What an array's attributes `scale_factor`, `add_offset`, `_FillValue` and `missing_value` say.
/// Any thread may unpack.
class Packing {
 public:
  /// With `keeps_missing`, unpacked() leaves a missing value NaN, as features need it.
  explicit Packing(const h5::Array& array, bool keeps_missing = false);

  bool is_scaled() const { return scale_ != 1 || offset_ != 0; }
  bool changes_values() const { return is_scaled() || !missing_.empty(); }

  /// The value that a stored one stands for. A missing one becomes NaN.
  double value_of(double stored) const;

  /// The same for pixels, of which a missing one becomes 0, with a warning the first time.
  double unpacked(double stored);

  /// The same for `count` values of `type` where they lie, which may be unaligned.
  void unpack(DType type, std::byte* values, int64_t count);

 private:
  bool is_missing(double stored) const;

  template <class Value>
  void unpack_as(std::byte* values, int64_t count);

  std::string name_;
  bool keeps_missing_;
  double scale_ = 1;
  double offset_ = 0;
  std::vector<float> missing_;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace convoy
