// The models that make a prediction together.
#pragma once

#include <deque>

#include "convoy/session/trained.h"

namespace convoy {

/// One model, or those of a sweep over folds, whose predictions are then averaged. The folds are
/// those of the sweep's best group, so they share their network and their data's form.
class PredictingModels {
 public:
  /// The arguments are TrainedModel's. Throws InputError if folds are unfinished.
  PredictingModels(const ModelOptions& options, const std::vector<Override>& more);

  /// Its job and its inputs hold for them all.
  TrainedModel& first() { return models_.front(); }
  std::vector<const WeightFile*> files() const;
  UsedWeights used_weights() const;

  /// Turns the predictor of first()'s job into that of all the models, with their weights. They
  /// must outlive the graph.
  void give_weights_to(Graph& predictor);

 private:
  Path source_;
  std::deque<TrainedModel> models_;  // A graph points to them, so they must not move.
};

}  // namespace convoy
