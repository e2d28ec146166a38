// Running a model on one sample after another, and what its output means: classes, a mask, values
// or a picture. One rank does it alone.
#pragma once

#include <functional>

#include "convoy/exec/inference.h"
#include "convoy/job/task.h"

namespace convoy {

struct Prediction {
  int64_t row = 0;
  std::span<const float> values;  ///< The network's output. Empty for a row that was skipped.
  std::vector<double> metrics;    ///< The numbers that sum it up; see PredictionForm.
};

/// Calls `use` for each row in order. A row with a negative label is skipped.
void predict(const Rank& rank, Dataset& inputs, const std::function<void(const Prediction&)>& use);

/// All predictions of one model have the same form.
struct PredictionForm {
  using Kind = PredictionKind;

  /// Classes past the end of `class_names` are named by their numbers.
  PredictionForm(Kind its_kind, const Graph& graph, std::vector<std::string> class_names);

  bool has_classes() const { return kind <= Kind::mask; }
  bool has_positions() const { return shape.size() > 1; }
  /// What a class's metric is called in results.
  const char* class_metric() const { return has_positions() ? "share" : "probability"; }

  /// One for each of `metric_names`, or none for a row that was skipped.
  std::vector<double> metrics_of(const Prediction& prediction) const;
  /// For a mask: the best class at each position.
  std::vector<int32_t> classes_in(std::span<const float> logits) const;

  Kind kind;
  Shape shape;                            ///< The shape of one sample's values.
  std::vector<std::string> metric_names;  ///< Where there are classes, these are their names.
  bool has_unit_range;                    ///< Whether pictures run from 0 to 1.
};

/// The `count` classes with the largest metrics, best first. A tie goes to the lower number.
std::vector<int32_t> best_classes(const Prediction& prediction, int64_t count);

}  // namespace convoy
