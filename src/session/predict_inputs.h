// Turns the inputs that `predict` is given into rows for the model. Failures throw InputError.
#pragma once

#include "convoy/eval/prediction.h"
#include "convoy/session/predict.h"
#include "convoy/session/trained.h"

namespace convoy {

/// If the inputs are datasets, this puts them in as the job's `test`. They must all be, or none.
std::vector<Override> dataset_override(std::span<const std::string> operands);

struct PredictInputs {
  ModelInputs model;  ///< What the model reads, which leaves out masks and targets.
  std::unique_ptr<Dataset> rows;
  InputNames names;
};

/// `model` must have been opened with dataset_override().
PredictInputs open_predict_inputs(const PredictOptions& options, TrainedModel& model, int threads);

}  // namespace convoy
