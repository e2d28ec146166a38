// The geometry that the references of convolution and pooling share.
#pragma once

#include "op_trial.h"

namespace convoy::selftest {

/// The same along all spatial axes of `x`.
ops::Window even_window(const Shape& x, int64_t kernel, int64_t stride, int64_t padding = 0,
                        int64_t dilation = 1);

/// "3x3 stride 2x2", leaving out what has its default.
std::string describe(const ops::Window& window);

/// The coordinates of the `index`th element of a row-major array, and the reverse. index_of() gives
/// -1 outside the array.
Shape coordinates_of(int64_t index, const Shape& extents);
int64_t index_of(const Shape& coordinates, const Shape& extents);

Shape spatial_extents(const Shape& x);

/// A tap of a window that falls on the input. Rows count positions across all samples.
struct Contact {
  int64_t tap;
  int64_t input_row;
};

/// For each row of the output, its contacts.
std::vector<std::vector<Contact>> find_contacts(const Shape& x, const ops::Window& window);

/// For each element of max pooling's output, the element of `x` that it takes.
std::vector<int64_t> find_largest(const Numbers& x, const Shape& shape, const ops::Window& window);

}  // namespace convoy::selftest
