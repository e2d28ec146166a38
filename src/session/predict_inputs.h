// Turns the inputs that `predict` is given into rows for the model. Failures throw InputError.
#pragma once

#include "convoy/convert/case_files.h"
#include "convoy/eval/prediction.h"
#include "convoy/session/predict.h"
#include "convoy/session/trained.h"

namespace convoy {

/// If the inputs are datasets, this puts them in as the job's `test`. They must all be, or none.
std::vector<Override> dataset_override(std::span<const std::string> operands);

struct PredictInputs {
  /// What the model reads. That leaves out masks and targets, unless the rows are windows.
  ModelInputs model;
  std::unique_ptr<Dataset> rows;
  InputNames names;

  // Where the rows are the windows of input files, these tell of those files.
  std::vector<CaseFiles> case_files;  ///< One for each input.
  std::vector<int64_t> case_inputs;   ///< For each case, its input. Others were skipped.
};

/// `model` must have been opened with dataset_override(). All ranks call this together.
PredictInputs open_predict_inputs(const PredictOptions& options, TrainedModel& model,
                                  Session& session);

}  // namespace convoy
