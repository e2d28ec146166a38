// Choosing the best checkpoint, and stopping early.
#pragma once

#include "convoy/train/trainer.h"

namespace convoy {

/// Which evaluation has been the best so far. It travels in checkpoints, so that interruptions
/// change neither the choice nor where a run stops early.
struct Selection {
  std::string rule;       ///< The metric and the data. Values under another rule mean nothing.
  int64_t best_step = 0;  ///< It is 0 before the first evaluation.
  double best_value = 0;
  int64_t evaluations_since_best = 0;
  Tree best_eval;  ///< All metrics of the best evaluation. Null if the checkpoint has no record.
  CONVOY_FIELDS(rule, best_step, best_value, evaluations_since_best, best_eval)
};

/// Keeps a run's Selection. All ranks have the same, and make each call together.
class Selector {
 public:
  Selector(const Rank& rank, const TrainingData& data, const TrainingOptions& options);

  /// Goes on from the selection that a checkpoint holds. If the rule has changed since, it calls
  /// `evaluate` with the best checkpoint's step, to score that again.
  void resume(const std::string& stored, const RunFolder& folder,
              const std::function<Tree(int64_t)>& evaluate);

  /// Returns whether this step is the new best. A tie goes to the lower loss, since accuracy on a
  /// small split often peaks long before the model has finished learning.
  bool consider(int64_t step, const Tree& metrics);

  int64_t best_step() const { return current_.best_step; }
  bool should_stop_early() const;
  void log_early_stop() const;

  /// Returns the text for the checkpoint of `step`. A resumed run evaluates its first step again,
  /// so this is the selection from before that step's evaluation.
  std::string text_for_checkpoint(int64_t step);

  /// The checkpoints that pruning must spare: the best, and the one that a resume takes for it.
  std::vector<int64_t> steps_to_keep() const { return {saved_best_step_, best_step()}; }

  /// The summary's `best` and `best_eval`, if there is a best step.
  RunSummary summary() const;

 private:
  const Rank& rank_;
  const TrainingOptions& options_;
  Selection current_;
  Selection before_last_evaluation_;
  int64_t last_evaluated_step_ = 0;
  int64_t saved_best_step_ = 0;
};

}  // namespace convoy
