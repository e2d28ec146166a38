#pragma once

#include "convoy/plan/plan.h"

namespace convoy {

/// Schedules the sum across ranks, given this rank's own subtrees. Adds the buffers that it
/// receives into to `plan`.
Exchange plan_exchange(const std::vector<PartialSum>& mine, int64_t slot_count,
                       const Placement& placement, Plan& plan);

}  // namespace convoy
