// Running a model on one sample after another, and what its output means: classes, a mask, values
// or a picture. One rank does it alone.
#pragma once

#include <functional>

#include "convoy/exec/inference.h"

namespace convoy {

struct Prediction {
  int64_t row = 0;
  std::span<const float> values;  ///< The network's output. Empty for a row that was skipped.
  std::vector<double> metrics;    ///< The numbers that sum it up; see PredictionForm.
};

/// Calls `use` for each row in order. A row with a negative label is skipped.
void predict(const Rank& rank, Dataset& inputs, const std::function<void(const Prediction&)>& use);

}  // namespace convoy
