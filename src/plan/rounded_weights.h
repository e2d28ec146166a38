#pragma once

#include "convoy/plan/plan.h"

namespace convoy {

/// Adds regions for the weights that the graph's programs read in 16 bits, and sets plan.rounded.
void add_rounded_weights(Plan& plan, const Graph& graph);

/// Returns the floats of the flat layout that a value reads. They are empty unless it stands for a
/// variable in this memory.
Range floats_read(const Value& value, const FlatLayout& flat);

}  // namespace convoy
