// NumPy's .npy files.
#pragma once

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

}  // namespace convoy
