// Losses. Each takes labels, of which a negative one marks padding that scores zero.
#pragma once

#include "convoy/graph/program.h"
#include "convoy/kernels/point_loss.h"

namespace convoy::ops {

/// The outputs of cross_entropy(), each [row, 1]. The others are for its gradient.
struct CrossEntropyOutput {
  enum : size_t { loss = 0, correct = 2, counted = 3, weight = 4 };
};

/// (logits[..., class], labels[...], optional weights[class]) -> see CrossEntropyOutput.
OpPtr cross_entropy(float label_smoothing = 0);

/// (logits[sample, positions..., class], labels, optional weights[class]) -> [sample, 1]: one minus
/// the mean soft Dice of the classes from 1 on, times the sum of the weights of the sample's
/// labels. With that factor it has the same divisor as cross-entropy.
OpPtr dice_loss();

/// (tiles of logits...) -> them side by side, like concat().
OpPtr join_tiles();
bool is_tile_join(const Op& op);

/// Where cross_entropy() reads join_tiles(), makes it take each tile as soon as that is computed,
/// and compute it again for the gradient. The logits are then joined only if something else reads
/// them. Call it on a forward program, in which the labels come before the tiles.
void fuse_softmax_tiles(Program& program);

using PointLossKind = kernels::PointLossKind;

/// (x, labels[sample], optional targets, optional positive weights[element of a sample]) -> [1]:
/// scale * the sum over the elements whose target is not NaN. Without targets, each is `target`.
/// Only the Huber loss has a `delta`.
OpPtr point_loss(PointLossKind kind, float scale, float target = 0, float delta = 1);

}  // namespace convoy::ops
