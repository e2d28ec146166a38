// Ops on targets, of which NaN marks a missing one. None has a gradient.
#pragma once

#include "convoy/graph/op.h"

namespace convoy::ops {

/// (x[..., target], scaling[2, target]) -> (x - mean) / deviation, where `scaling` is as
/// graph/target_scaling.h describes it. With one target, x may lack the last axis.
OpPtr standardise();
/// Likewise -> x * deviation + mean.
OpPtr unstandardise();

/// (targets[sample, ...], labels[sample]) -> [1]: the sum over the samples that are no padding of
/// the share of their targets that is known.
OpPtr known_shares();

}  // namespace convoy::ops
