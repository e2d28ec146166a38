// The ways in which variables move, other than by an optimizer.
#pragma once

#include "convoy/graph/graph.h"

namespace convoy::ops {

/// value = keep * value + take * total.
UpdateRulePtr blend(double keep, double take);
/// value = decay * value + (1 - decay) * total, after a first step that copies. The step's
/// least_average_take may lower the decay.
UpdateRulePtr moving_average(double decay);

}  // namespace convoy::ops
