#pragma once

#include "convoy/job/job.h"
#include "convoy/ops/update_rules.h"

namespace convoy {

ops::UpdateRulePtr make_optimizer(const OptimizerSpec& spec);

kernels::UpdateScalars update_scalars(const OptimizerSpec& spec, int64_t step);

}  // namespace convoy
