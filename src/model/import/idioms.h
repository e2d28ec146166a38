// Chains of ops by which models spell out what convoy has one faster op for.
#pragma once

#include "flat_graph.h"

namespace convoy::aten {

/// An op of the importer's own: (input, eps, optional weight) -> the RMS norm of the last axis.
constexpr const char* rms_norm_op = "convoy.rms_norm";
/// Likewise (input, cos, sin) -> input * cos + rotate_half(input) * sin, as Hugging Face has it.
constexpr const char* rotary_op = "convoy.rotary";

/// Finds those two ops where they are written in their parts, and lets attention share heads of
/// keys and values that were repeated for it. The rest of such a chain stays, for any other reader.
void recognise_idioms(FlatGraph& graph);

}  // namespace convoy::aten
