// Ops for drawing text a token at a time.
#pragma once

#include "convoy/graph/program.h"

namespace convoy::ops {

/// (cache[1, capacity, ...], x[1, length, ...], first position[1]) -> the cache with x at the
/// positions from the first on, as far as they fit. A cache that is a variable is updated in place.
/// It has no gradient.
OpPtr write_cache();

/// (x[..., feature] with one row, weight[unit, feature], optional bias) -> y, as dense() gives it.
/// It reads each weight once, in whatever type that is stored, and computes in fp32.
OpPtr matrix_vector();

/// Turns dense nodes with one row into matrix_vector(), which needs no widened copy of a weight.
void use_matrix_vector(Program& program);

/// Removes the nodes after the last write to a cache. The program must have no results.
void end_at_last_cache(Program& program);

}  // namespace convoy::ops
