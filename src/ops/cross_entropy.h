#pragma once

#include <optional>

#include "convoy/graph/op.h"

namespace convoy::ops {

/// The op's label smoothing, if it is cross_entropy().
std::optional<float> cross_entropy_smoothing(const Op& op);

}  // namespace convoy::ops
