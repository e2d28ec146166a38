#pragma once

#include "convoy/plan/plan.h"

namespace convoy {

/// Schedules the bucket's sum across ranks, given this rank's own subtrees. Adds the buffers that
/// it receives into to `plan`.
void plan_exchange(Bucket& bucket, const std::vector<PartialSum>& mine, int64_t slot_count,
                   const Placement& placement, Plan& plan);

}  // namespace convoy
