// The ways in which variables move, other than by an optimizer.
#pragma once

#include "convoy/graph/graph.h"

namespace convoy::ops {

/// value = keep * value + take * total.
UpdateRulePtr blend(double keep, double take);
/// value = decay * value + (1 - decay) * total, after a first step that copies.
UpdateRulePtr moving_average(double decay);

}  // namespace convoy::ops
