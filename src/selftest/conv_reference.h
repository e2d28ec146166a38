// Single elements of a convolution's result in float64, for shapes too large to compute whole.
#pragma once

#include "verdict.h"

namespace convoy::selftest {

/// A tensor of any length that repeats `period`, and starts at its element `first`.
struct Periodic {
  const Floats& period;
  int64_t first = 0;
};

/// A pass multiplies two of x, w and y, here in that order, and writes the third.
struct ConvRoles {
  std::array<size_t, 2> factors;
  size_t result;
};

ConvRoles roles_in(ConvPass pass);

/// The shapes of x, w and y.
std::array<Shape, 3> operand_shapes(const ConvShape& shape);

/// How many products one element of the result sums, at most.
int64_t terms_per_element(ConvPass pass, const ConvShape& shape);

/// The result's element at `index`, given the two factors in the order of roles_in().
double conv_element(ConvPass pass, const ConvShape& shape, const std::array<Periodic, 2>& factors,
                    int64_t index);

}  // namespace convoy::selftest
