// The steps of load_job().
#pragma once

#include <map>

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

/// The value of each of the inherited_layer_keys for a layer that is given none.
inline Tree inherited_defaults() {
  return Tree::table({{"frozen", false}, {"lr_scale", 1.0}, {"init", true}});
}

/// Adds to the parsed `job` the keys that it leaves to a default that differs between versions of
/// convoy, with the values that the resolved job `recorded` has. That may be null.
void take_recorded_defaults(Tree& job, const Tree& recorded);

/// Gives `layers` the inherited_layer_keys that their `owner` has and they lack.
void hand_down_keys(const Section& owner, Tree& layers);

using KeysByChoice = std::map<std::string, std::vector<std::string>>;

/// Of "data", "optimizer", "train" or "resources".
const std::vector<std::string>& keys_of_table(const std::string& table);

/// What to do about a `key` that is not among the `keys` of the Section with this `title`.
std::string fix_for_key(const std::string& key, const std::vector<std::string>& keys,
                        const std::string& title);

/// Reads `key`, and refuses the keys that only other choices would use.
std::string choose(Section& section, const char* key, const KeysByChoice& choices,
                   const std::optional<std::string>& fallback);

/// `networks` is the table of that name, as it was written.
TaskSpec read_task(Section task, const Tree& networks, const Path& folder);
std::vector<std::string> network_names_for(const TaskSpec& task, const Tree& networks);
std::string default_selection_for(const TaskSpec& task);

DataSpec read_data(Section data, const TaskSpec& task, const Path& folder);
void read_normalising(Section& data, std::vector<double>& mean, std::vector<double>& deviation);
AugmentSpec read_augment(Section augment);

/// Removes their layers and the blocks from `root`. `overrides` are those for layers in blocks.
std::vector<NetworkSpec> take_networks(Section& root, const TaskSpec& task,
                                       const std::vector<Override>& overrides);

/// Gives each network its optimizer.
void read_optimizers(Section optimizer, const TaskSpec& task, std::vector<NetworkSpec>& networks);

}  // namespace convoy
