// The steps of load_job().
#pragma once

#include "convoy/job/job.h"
#include "convoy/job/section.h"

namespace convoy {

constexpr int64_t job_format_version = 1;

/// The parsed file. Throws InputError.
Tree read_job_file(const Path& file);

/// What a point changes, each with its place in the job file.
std::vector<Override> overrides_of(const SweepPoint& point);

/// Applies the overrides, and returns those that are meant for a layer inside a block.
std::vector<Override> apply_overrides(Tree& root, const std::vector<Override>& overrides);

/// Applies an override whose key ends in "<layer>.<key>". False if `layers` has no such layer.
bool override_layer(Tree& layers, const Override& change);

/// The name in an override's key "networks.<network>[.layers].<name>.<key>".
std::string layer_name_in(const Override& change);

/// A list with no blocks left, in which each layer has its full `name` and a list `from`.
Tree expand_blocks(const Tree& layers, Tree& blocks);

DataSpec read_data(Section data, const Path& folder);
AugmentSpec read_augment(Section augment);
OptimizerSpec read_optimizer(Section optimizer);

}  // namespace convoy
