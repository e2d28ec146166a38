// Single elements of a convolution's result in float64, for shapes too large to compute whole.
#pragma once

#include "verdict.h"

namespace convoy::selftest {

/// Each of the two factors repeats a run of so many random numbers. They are prime, so no mistake
/// in a stride or an index lands on the same number again.
constexpr std::array<uint64_t, 2> period_lengths{65521, 65519};

/// A pass multiplies two of x, w and y, and writes the third. This says which are the two factors
/// and the result, counting x, w and y from 0.
using ConvRoles = std::array<size_t, 3>;
ConvRoles roles_in(ConvPass pass);

/// Returns the shapes of x, w and y.
std::array<Shape, 3> operand_shapes(const ConvShape& shape);

/// Returns how many products one element of the result sums, at most.
int64_t terms_per_element(ConvPass pass, const ConvShape& shape);

/// Returns the result's element at `index`. The factors, in the order of roles_in(), repeat these
/// `periods`, and start at their element `first`.
double conv_element(ConvPass pass, const ConvShape& shape, const std::array<Floats, 2>& periods,
                    int64_t first, int64_t index);

}  // namespace convoy::selftest
