// Programs in a form that people can read, for `convoy plan --graph` and for tests of rewrites.
#pragma once

#include "convoy/graph/graph.h"

namespace convoy {

/// Returns a table with the lists `feeds`, `variables`, `nodes`, `contributions`, `outputs` and
/// `carries`. Values go by name: `%image` is a feed, `%7` the seventh result of a node, and
/// `head.weight[0:128]` some rows of one of `variables`.
Tree describe_program(const Program& program, const std::vector<Variable>& variables);

/// Returns a list of such tables, each with a `name`, for those programs that the graph has.
Tree describe_programs(const Graph& graph);

/// Turns a table from describe_program() into text, with one node on a line.
std::string format_program(const Tree& program);

}  // namespace convoy
