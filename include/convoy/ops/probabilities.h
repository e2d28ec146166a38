// From logits to probabilities and back. These ops serve inference, and have no gradients.
#pragma once

#include "convoy/graph/op.h"

namespace convoy::ops {

/// (logits[..., class]) -> their softmax.
OpPtr probabilities();
/// (probabilities) -> their logarithms, which are finite even for 0.
OpPtr log_probabilities();

}  // namespace convoy::ops
