// From predict's operands to rows for the model.
#pragma once

#include "convoy/session/answers.h"
#include "convoy/session/trained.h"

namespace convoy {

/// Where the operands are datasets, this puts them in as the job's `test`. Throws InputError if
/// only some are.
std::vector<Override> dataset_override(std::span<const std::string> operands);

struct PredictInputs {
  ModelInputs model;  ///< What the model takes. Its extra is only what it reads.
  std::unique_ptr<Dataset> rows;
  InputNames names;
};

/// `model` was opened with that override. Reads --size, --classes and --skip-bad. Throws
/// InputError.
PredictInputs open_predict_inputs(std::span<const std::string> operands, TrainedModel& model,
                                  const Arguments& arguments, int threads);

}  // namespace convoy
