// NumPy's .npy files.
#pragma once

#include "convoy/base/mapped_file.h"
#include "convoy/io/image/values.h"
#include "convoy/io/stream.h"

namespace convoy {

struct NpyHeader {
  Shape shape;
  ValueType type;  ///< Unchecked, since an archive may hold arrays that nobody wants.
  bool is_fortran = false;
  int64_t bytes = 0;  ///< Of the header itself.
};

/// Throws InputError with only the cause.
NpyHeader read_npy_header(Stream& stream);

/// The order of the axes of an array with `shape`, which has its samples along the first. Unless
/// that is `asked`, three large axes are a volume. Throws InputError with only the cause.
AxisOrder npy_axes(const Shape& shape, const std::string& asked);

/// What precedes the values in a file of that `shape`, in C order and little-endian.
std::string encode_npy_header(const ValueType& type, const Shape& shape);

/// A .npy file of many images or volumes, which any thread may read in any order.
class NpyImages {
 public:
  /// `layout` is as in npy_axes(). Throws InputError.
  NpyImages(const Path& file, const std::string& layout);

  int64_t count() const { return header_.shape[0]; }

  /// Throws InputError with only the cause.
  Image read(int64_t row) const;

 private:
  NpyHeader header_;
  AxisOrder axes_;
  MappedFile file_;
};

}  // namespace convoy
