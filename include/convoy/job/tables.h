// The steps in which a job file is read. The model module's load_job() puts them together with the
// tables that only it can read. They all throw InputError.
#pragma once

#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "convoy/job/job.h"
#include "convoy/job/section.h"

namespace convoy {

Tree read_job_file(const Path& file);

/// The overrides that make up a point of a sweep, each with its place in the job file.
std::vector<Override> overrides_of(const SweepPoint& point);

/// Applies the overrides, and returns those that are meant for a layer inside a block.
std::vector<Override> apply_overrides(Tree& root, const std::vector<Override>& overrides,
                                      KeyAlias alias = nullptr);

/// Applies an override whose key ends in "<layer>.<key>". Returns false if there is no such layer.
bool override_layer(Tree& layers, const Override& change, KeyAlias alias);

/// The name in an override's key "networks.<network>[.layers].<name>.<key>".
std::string layer_name_in(const Override& change);

/// Gives a list with no blocks left, in which each layer has its full `name` and a list `from`.
/// `inputs` are the names of the network's inputs.
Tree expand_blocks(const Tree& layers, Tree& blocks, const std::vector<std::string>& inputs);

/// The values of the inherited_layer_keys for a layer that is given none. `init_std` has no
/// default.
inline Tree inherited_defaults() {
  return Tree::table({{"frozen", false}, {"lr_scale", 1.0}, {"init", true}});
}

/// Gives `layers` the inherited_layer_keys that their `owner` has and they lack, and offers its
/// `lora`.
void hand_down_keys(const Section& owner, Tree& layers);

/// Adds to the parsed `job` the keys that it leaves to a default that differs between versions of
/// convoy, with the values that the resolved job `recorded` has. That may be null.
void take_recorded_defaults(Tree& job, const Tree& recorded);

/// The keys of [data], [train] and [resources].
const KeysByChoice& keys_by_table();

/// Checks the top level's keys and the format's version, and returns the job's name.
std::string read_header(Section& root, const Path& file);

/// Reads the keys `patch`, `spacing`, `z_score` and `window` of [data].
std::optional<PatchSpec> read_patch(Section& data, const TaskSpec& task);

/// Paths in these tables are relative to `folder`.
DataSpec read_data(Section data, const TaskSpec& task, const Path& folder);
TrainSpec read_train(Section train, const JobSpec& job, const Path& folder);
ResourceSpec read_resources(Section resources, const Path& folder);
void read_normalising(Section& data, std::vector<double>& mean, std::vector<double>& deviation);

/// Reads the task's networks, and removes their layers and the blocks from `root`. `overrides` are
/// those for layers in blocks.
std::vector<NetworkSpec> take_networks(Section& root, const TaskSpec& task,
                                       const std::vector<Override>& overrides, KeyAlias alias);

/// Counts the copies that blocks and sweeps make, by which a short file could fill any memory.
class Expansion {
 public:
  /// Call it for each copy. Past the limit it fails at `place`.
  void count(const Tree& copied, const Section& place) {
    bytes_ += sizeof(Tree) + (copied.is(Tree::Kind::text) ? copied.text().size() : 0);
    for (const std::string& key : copied.keys()) bytes_ += key.size();
    if (bytes_ > input_limit::expanded_job_bytes) {
      place.fail(
          "with its blocks, repeats and sweeps written out, the job is over the limit of {}; "
          "repeat less, or repeat shorter values",
          format_bytes(input_limit::expanded_job_bytes));
    }
    for (const Tree& item : copied.items()) count(item, place);
  }

 private:
  size_t bytes_ = 0;
};

}  // namespace convoy
