#pragma once

#include "convoy/job/job.h"
#include "convoy/ops/update_rules.h"

namespace convoy {

UpdateRulePtr make_optimizer(const OptimizerSpec& spec);

/// For the optimizer's `update`th update, from 1. Schedules go by the job's `step`, from 0.
kernels::UpdateScalars update_scalars(const OptimizerSpec& spec, int64_t step, int64_t update);

}  // namespace convoy
