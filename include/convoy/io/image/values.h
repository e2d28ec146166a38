// Numbers as array files store them. Failures throw InputError with only the cause.
#pragma once

#include <span>
#include <string_view>

#include "convoy/base/error.h"
#include "convoy/io/axis_order.h"
#include "convoy/io/image/image.h"

namespace convoy {

class TruncatedImage : public InputError {
 public:
  explicit TruncatedImage(int64_t missing) : InputError("it is truncated"), missing_(missing) {}
  int64_t missing_bytes() const { return missing_; }

 private:
  int64_t missing_;
};

struct ValueType {
  char kind = 'u';  ///< 'u', 'i' or 'f', as in NumPy.
  int64_t bytes = 1;
  bool is_big_endian = false;

  bool is_number() const;

  /// Throws unless it is a number.
  void check() const;
};

/// Fills `values` from the start of `stored`.
void read_values(std::string_view stored, const ValueType& type, std::span<double> values);

/// uint8 and uint16 keep their type, and all else becomes float32.
DType pixel_type_for(const ValueType& type);

/// The values may be NaN or infinite. Throws TruncatedImage where `stored` is too short.
Image image_of_values(std::string_view stored, const ValueType& type, ImageFormat format);

/// One row of an array, channels last. Wide integers that are all from 0 to 255 become uint8.
Image image_of_row(std::string_view stored, const ValueType& type, const AxisOrder& axes);

void require_finite(const Image& image);

}  // namespace convoy
