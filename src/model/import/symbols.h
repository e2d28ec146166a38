// Python's arithmetic on the sizes of a dynamic export, which are known once the batch is.
#pragma once

#include "memory.h"

namespace convoy::aten {

/// Does the node's work and returns true, if it reads a size, computes with numbers or checks one.
/// A number that is taken from a computed tensor stays a tensor without axes.
bool compute_number(Memory& memory, const pt2::Node& node);

/// A boolean, integer or real argument as a double, and as a tensor without axes.
double number_in(const pt2::Argument& number);
Tensor tensor_in(const pt2::Argument& number);

}  // namespace convoy::aten
