// What fusion needs to know of pooling.
#pragma once

#include "convoy/kernels/pool.h"
#include "convoy/ops/ops.h"

namespace convoy::ops {

kernels::PoolGeometry geometry_of(const Window& window, const TensorType& x);

/// Whether each input position lies in exactly one window.
bool tiles_input(const kernels::PoolGeometry& geometry);

/// Null unless the op is max pooling.
const Window* max_pool_window(const Op& op);

}  // namespace convoy::ops
