// What fusion needs to know of pooling.
#pragma once

#include "convoy/kernels/pool.h"
#include "convoy/ops/ops.h"

namespace convoy::ops {

/// The kernels count positions in 32 bits.
constexpr int64_t most_pool_positions = INT32_MAX / 2;

/// The winning tap is stored like the values, and bf16 counts exactly up to 256.
bool may_be_half(const Window& window);

kernels::PoolGeometry geometry_of(const Window& window, const TensorType& x);

/// Whether each input position lies in exactly one window.
bool tiles_input(const kernels::PoolGeometry& geometry);

/// Returns the op's window if it is max pooling, and else null.
const Window* max_pool_window(const Op& op);

}  // namespace convoy::ops
