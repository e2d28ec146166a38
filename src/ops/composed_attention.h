#pragma once

#include "convoy/graph/lowering.h"

namespace convoy::ops {

/// Emits matrix products and row kernels that do the work of `command`. `has_position` says whether
/// it has a first position, since all addresses are null in planning.
void emit_composed_attention(Lowering& at, const AttentionCommand& command, bool has_position);

}  // namespace convoy::ops
