// Finding and using what a run has trained.
#pragma once

#include "arguments.h"
#include "convoy/model/model.h"
#include "convoy/runtime/rank.h"
#include "launch.h"

namespace convoy::cli {

Option checkpoint_option();

/// `source` if it is a file and nothing is `wanted`. Else that checkpoint of the run in `source`:
/// "last", which is the default, "best" or a step. Throws InputError.
Path choose_checkpoint(const Path& source, const std::string& wanted = "");

/// It reads no weights until they are initialised. Throws InputError.
FeatureNetwork open_features(const FeatureSpec& spec);

/// --device and --threads, for a command that has no job file.
std::vector<Option> with_device_options(std::vector<Option> own);

/// A graph without phases, on the device that those flags choose. Its variables have their starting
/// values, and on a GPU that is too small the largest stay in RAM. Only the first rank works, so
/// only it may construct this.
class InferenceRank {
 public:
  InferenceRank(const Graph& graph, Launch& launch);
  const Rank& rank() const { return rank_; }

  /// All ranks call this together, before that.
  static void start_device(const Arguments& arguments, Launch& launch);

 private:
  Graph graph_;
  Plan plan_;
  Rank rank_;
};

}  // namespace convoy::cli
