#pragma once

#include "convoy/data/row_content.h"
#include "convoy/pt2/archive.h"

namespace convoy {

/// What the integers of the graph's `value` may be, where all of them go unchanged into embeddings,
/// losses over classes or one_hot. PyTorch refuses others, but convoy's lookups would read zeros.
std::optional<IndexRange> index_range_of(const pt2::Graph& graph, const std::string& value);

}  // namespace convoy
