// Running a graph that was exported for one size of batch at another.
#pragma once

#include "flat_graph.h"

namespace convoy::aten {

/// Rewrites the sizes in a static graph for `batch` samples. It follows the samples' axis from the
/// inputs through every node, and throws InputError, which names the node, where it cannot show
/// that each sample is treated as in the export. Only a mean over all elements may join the
/// samples.
void change_batch(FlatGraph& graph, const pt2::Program& program, int64_t batch);

/// Marks as symbolic the axes of a static graph that hold samples, as far as they can be followed.
void mark_sample_axes(FlatGraph& graph, const pt2::Program& program);

}  // namespace convoy::aten
