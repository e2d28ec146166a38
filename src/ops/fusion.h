// The ops that fuse() looks for, and those that it makes.
#pragma once

#include <optional>

#include "convoy/ops/ops.h"

namespace convoy::ops {

/// 0 for ReLU, a leaky ReLU's slope, and nothing for any other op.
std::optional<float> rectifier_slope(const Op& op);

/// (y, dy) -> dx, for a rectifier.
OpPtr rectifier_gradient(float slope);

/// (x, bias) -> y.
OpPtr add_bias();

/// Batch norm and a rectifier: (x, weight, bias) -> y, mean, variance. A fourth input, the shortcut
/// of a residual block, is added between the two.
OpPtr norm_rectify(float eps, float slope);

/// (x, weight, bias) -> y, mean, variance and more. Null unless small windows tile x.
OpPtr norm_relu_pool(float eps, const Window& window, const TensorType& x);

}  // namespace convoy::ops
