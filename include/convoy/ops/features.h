#pragma once

#include "convoy/ops/ops.h"

namespace convoy::ops {

/// (x[sample, feature], mean[feature], scale[feature]) -> (x - mean) * scale, and 0 where x is NaN.
/// It has no gradient. Unlike load_images(), it takes one launch however many features there are.
OpPtr normalise_features();

}  // namespace convoy::ops
