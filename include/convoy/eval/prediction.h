// A predictor's answers, sample by sample. One rank does it alone.
#pragma once

#include <functional>

#include "convoy/exec/inference.h"

namespace convoy {

struct Prediction {
  int64_t row = 0;
  std::span<const float> values;  ///< Of output::prediction. Empty for a row that was skipped.
  std::vector<double> scores;     ///< A picture's, by prediction_score_names().
};

std::vector<std::string> prediction_score_names(const Graph& graph);

/// Calls `use` for each row in order. A row with a negative label is skipped.
void predict(const Rank& rank, Dataset& inputs, const std::function<void(const Prediction&)>& use);

}  // namespace convoy
