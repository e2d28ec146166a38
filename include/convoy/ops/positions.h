// Ops that find positions along an axis, or write to them. Positions are int32, as in tensor.h.
#pragma once

#include "convoy/graph/program.h"

namespace convoy::ops {

/// (x) -> the positions that sort x along its last axis. Equals keep their order, and NaN counts as
/// the largest number.
OpPtr argsort(bool descends);

/// What happens where several elements go to one position.
enum class Collision { add, keep_last };

/// (x, indices) -> fp32 zeros with `extent` along the axis, into which x's elements go in their
/// order. `indices` has x's shape, or else one axis with a position for each along x's axis. One
/// that lies outside the axis is skipped. As in PyTorch, overwritten elements get a gradient too.
OpPtr scatter(int64_t axis, int64_t extent, Collision collision);

}  // namespace convoy::ops
