// The steps of load_job().
#pragma once

#include "convoy/job/job.h"
#include "convoy/job/section.h"

namespace convoy {

constexpr int64_t job_format_version = 1;

/// An override's value, with its origin.
Tree value_of(const Override& change);

/// Applies the overrides, and returns those that are meant for a layer inside a block.
std::vector<Override> apply_overrides(Tree& root, const std::vector<Override>& overrides);

/// Applies an override whose key ends in "<layer>.<key>". False if `layers` has no such layer.
bool override_layer(Tree& layers, const Override& change);

/// The name in an override's key "networks.<network>[.layers].<name>.<key>".
std::string layer_name_in(const Override& change);

/// A list with no blocks left, in which each layer has its full `name` and a list `from`.
Tree expand_blocks(const Tree& layers, Tree& blocks);

/// A path with ${VAR} and ~ expanded, made absolute, and written back that way. It is relative to
/// `folder`, or to the current folder where it came from the command line.
Path read_path(Section& section, std::string_view key, const Path& folder);

/// A size in bytes, as a number or as text.
int64_t read_bytes(Section& section, std::string_view key);
double read_seconds(Section& section, std::string_view key);

DataSpec read_data(Section data, const Path& folder);
OptimizerSpec read_optimizer(Section optimizer);

}  // namespace convoy
