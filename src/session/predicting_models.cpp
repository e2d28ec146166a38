#include "predicting_models.h"

#include <algorithm>

#include "convoy/base/log.h"
#include "convoy/cluster/status.h"
#include "convoy/model/ensemble.h"

namespace convoy {
namespace {

/// Predictions for a dataset have that as their job's test data.
void warn_of_training_folds(const DataSpec& data, const std::vector<const WeightFile*>& folds) {
  if (!data.test) return;
  const SourceSpec& inputs = *data.test;
  const auto has_seen_them = [&](const WeightFile* fold) {
    return has_training_rows(inputs, *fold);
  };
  if (std::ranges::none_of(folds, has_seen_them)) return;
  log_warning(
      "some folds' models were trained on these inputs, so the mean does better there than on new "
      "data; for held-out predictions of a fold, give the folder of that one fold");
}

}  // namespace

PredictingModels::PredictingModels(const ModelOptions& options, const std::vector<Override>& more)
    : source_(options.source) {
  if (!is_sweep_over_folds(source_)) {
    models_.emplace_back(options, more);
    return;
  }
  ModelOptions of_fold = options;
  for (const RunStatus& fold : best_folds(source_)) {
    of_fold.source = fold.run;
    models_.emplace_back(of_fold, more);
  }
  warn_of_training_folds(first().job().data, files());
}

std::vector<const WeightFile*> PredictingModels::files() const {
  return transformed(models_, [](const TrainedModel& model) { return &model.weights(); });
}

UsedWeights PredictingModels::used_weights() const {
  if (models_.size() == 1) return models_.front().used_weights();
  return {.file = source_, .folds = transformed(models_, &TrainedModel::used_weights)};
}

void PredictingModels::give_weights_to(Graph& predictor) {
  if (models_.size() == 1) return first().give_weights_to(predictor);
  std::vector<Graph> members;
  for (const TrainedModel& model : models_) model.give_weights_to(members.emplace_back(predictor));
  predictor = average_predictors(members, first().job().task.prediction);
}

}  // namespace convoy
