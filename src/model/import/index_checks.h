// PyTorch raises an error for an index outside its axis, where convoy's kernels read zero.
#pragma once

#include "call.h"

namespace convoy::aten {

/// Has training stop if one of the `indices` is not among `allowed`, with a message that names the
/// node. For a constant it throws InputError at once.
void check_range(const Call& call, const Tensor& indices, Range allowed);

/// Checks the indices of an op that does not count from the end, and returns them. It lets pass the
/// negative numbers with which convoy pads tokens and masks.
Tensor checked_indices(const Call& call, const Tensor& indices, int64_t extent);

}  // namespace convoy::aten
