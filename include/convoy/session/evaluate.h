// Scoring a trained model on a dataset.
#pragma once

#include "convoy/session/model_options.h"

namespace convoy {

struct EvaluateOptions {
  ModelOptions model;
  DeviceOptions device;
  /// FILE:SPLIT, or a source as a job file writes it. If empty, the job's own eval or test data.
  std::string data;
};

struct EvaluateResult {
  UsedWeights weights;
  std::string data;  ///< The dataset's name.
  bool is_training_data = false;
  Tree metrics;  ///< `samples`, and each of the task's metrics by name.
  Tree details;  ///< The metrics of each class, as Evaluator::details() gives them.
};

/// The ranks share the rows. The result does not depend on how many there are.
EvaluateResult evaluate(Session& session, const EvaluateOptions& options);
Tree to_tree(const EvaluateResult& result);

}  // namespace convoy
