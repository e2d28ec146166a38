#pragma once

#include "convoy/base/tree.h"
#include "convoy/data/dataset.h"
#include "convoy/runtime/executor.h"

namespace convoy {

/// Scores datasets. Micro-batches are cut by row number and summed in that order, so the result
/// does not depend on the ranks.
class Evaluator {
 public:
  /// Holds buffers for datasets of up to `most_rows` rows of `image_bytes` each.
  Evaluator(const Rank& rank, Executor& executor, int64_t most_rows, int64_t image_bytes);

  /// All ranks call this together. Returns `samples`, and each metric's mean.
  Tree evaluate(Dataset& dataset);

  /// The same for the last training step's batch. Any rank may call it alone.
  Tree last_step_metrics();

 private:
  MicroBatch load(Dataset& dataset, int64_t index, size_t lane);
  void score_share(Dataset& dataset, Range share);
  Tree means_of(const std::vector<double>& sums) const;

  const Rank& rank_;
  Executor& executor_;
  std::vector<int64_t> metric_positions_;
  std::vector<std::string> metric_names_;
  std::vector<std::byte> images_;  // one micro-batch per lane
  std::vector<int32_t> labels_;
  std::vector<MicroBatch> batches_;
  std::vector<float> lane_metrics_;
  std::vector<float> own_sums_;  // [micro-batch, metric]
  std::vector<float> all_sums_;  // [rank, micro-batch, metric]
};

}  // namespace convoy
