// Running a graph that is not trained: for evaluation, prediction and sampling.
#pragma once

#include "convoy/exec/rank.h"
#include "convoy/session/model_options.h"
#include "convoy/weights/weight_file.h"
#include "devices.h"

namespace convoy {

/// Starts the session's device, in the precision that `train` gives. All ranks call this together.
void start_inference_device(const DeviceOptions& options, Session& session,
                            const TrainSpec& train = {});

struct InferenceOptions {
  /// If given, the CPU reads the weights in this file, unloaded.
  const WeightFile* weights = nullptr;
  /// For a graph from average_predictors(), each member's file, in place of `weights`.
  std::vector<const WeightFile*> members;
  bool on_all_ranks = false;     ///< Otherwise only the first rank may construct one.
  int64_t activation_bytes = 0;  ///< If above 0, fewer lanes run, to stay within it.
  /// If given, a plan that exceeds the memory is refused with this advice.
  const char* advice = nullptr;
};

/// Plans the graph and gives its variables their starting values. On a GPU that is too small, the
/// largest variables stay in RAM.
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
