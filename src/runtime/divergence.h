// Noticing that training cannot go on. Both throw DivergedError. `steps` have been taken.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/runtime/rank.h"

namespace convoy {

/// With loss scaling it only warns: such a step was skipped, and the next may be sound.
void require_finite_loss(const Graph& graph, const Tree& metrics, int64_t steps);

/// Returns each phase's `loss_scale` and `skipped_steps`, unless one has overflowed at the smallest
/// scale. It waits for the engine.
Tree check_loss_scales(const Rank& rank, int64_t steps);

}  // namespace convoy
