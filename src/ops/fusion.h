// The ops that fuse() looks for, and those that it makes.
#pragma once

#include <optional>

#include "convoy/ops/ops.h"

namespace convoy::ops {

/// For each value, how often it is read by a node, as a result or as a contribution.
std::vector<int> count_readers(const Program& program);

/// 0 for ReLU, a leaky ReLU's slope unless it is negative, and nothing for any other op.
std::optional<float> rectifier_slope(const Op& op);

/// (x, bias) -> y.
OpPtr add_bias();

// These have the inputs and outputs that batch_norm.h describes.

/// Batch norm and a rectifier.
OpPtr norm_rectify(float eps, float slope);

/// The op and a rectifier, if the op is a plain instance norm, and otherwise null.
OpPtr rectified_instance_norm(const Op& op, float slope);

/// Batch norm, the addition of a shortcut, and a rectifier. With one eps the shortcut is the fourth
/// input, and with two it is the second norm.
OpPtr residual(std::vector<float> eps, float slope);

/// Batch norm, ReLU and max pooling. Returns null if the window or x is too large.
OpPtr norm_relu_pool(float eps, const Window& window, const TensorType& x);

struct AxisSlice;
/// Where the op puts its input among zeros, if it is pad(), and otherwise null.
const AxisSlice* padded_slice(const Op& op);

/// In the backward pass, makes a concat of each sum of padded tensors that together fill an axis.
void join_padded_gradients(Program& program);

/// Whether the node can take its last input as two terms, and add them as it reads them.
bool can_add_to_last_input(const Node& node);

}  // namespace convoy::ops
