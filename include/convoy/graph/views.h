// Which nodes' results need no memory, because they lie inside their input.
#pragma once

#include "convoy/graph/program.h"

namespace convoy {

/// If the node's result shares its first input's memory, returns how many bytes into that it
/// starts. Such a node runs no command. Any other view is a copy, with the same bits.
std::optional<int64_t> shared_view_offset(const Program& program, const Node& node);

/// Whether the node writes its result over the variable that is its first input.
bool updates_variable(const Program& program, const Node& node);

}  // namespace convoy
