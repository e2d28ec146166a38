// A rank for a graph without phases.
#pragma once

#include "convoy/exec/rank.h"
#include "convoy/session/arguments.h"
#include "convoy/session/devices.h"
#include "convoy/weights/weight_file.h"

namespace convoy {

/// `own`, then --device and --threads, for a command that has no job file.
std::vector<Option> with_device_options(std::vector<Option> own);

/// As those flags say. All ranks call this together. `train` gives the precision.
void start_inference_device(const Arguments& arguments, Session& session,
                            const TrainSpec& train = {});

struct InferenceOptions {
  const WeightFile* weights = nullptr;  ///< The CPU reads the graph's weights where they lie in it.
  bool on_all_ranks = false;            ///< Else only the first rank may construct one.
  int64_t activation_bytes = 0;         ///< Limits the lanes, to one at least; 0: no limit.
};

/// The graph's variables have their starting values. On a GPU that is too small the largest stay in
/// RAM.
class InferenceRank {
 public:
  InferenceRank(Graph graph, Session& session, const InferenceOptions& options = {});
  const Rank& rank() const { return rank_; }

 private:
  Graph graph_;
  Plan plan_;
  Rank rank_;
};

}  // namespace convoy
