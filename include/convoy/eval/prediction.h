// Running a model on one sample after another, and what its output means: classes, a mask, values
// or a picture. One rank does it alone, and writes the results.
#pragma once

#include <functional>

#include "convoy/base/files.h"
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

  /// Classes past the end of `class_names` are named by their numbers. For a regression, it has
  /// the targets' names.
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
  std::vector<std::string> target_names;  ///< A regression's, if its training data named them.
  bool has_unit_range;                    ///< Whether pictures run from 0 to 1.
};

/// The `count` classes with the largest metrics, best first. A tie goes to the lower number.
std::vector<int32_t> best_classes(const Prediction& prediction, int64_t count);

// Writing predictions as CSV, as HDF5, or as a folder of pictures.

/// What the inputs are called. A dataset that records no names takes no memory here.
struct InputNames {
  int64_t count = 0;
  std::vector<std::string> recorded;  ///< One for each input, or none.
  std::vector<Path> relative;         ///< Each input file's path in its folder. A dataset has none.

  std::string shown(int64_t row) const {
    return recorded.empty() ? fmt::format("row {}", row) : recorded[row];
  }
};

/// It takes the rows in order, and keeps none, so its memory does not grow with their number.
class PredictionWriter {
 public:
  virtual ~PredictionWriter() = default;
  virtual void add(const Prediction& prediction) = 0;
  /// A CSV or HDF5 file appears under its name only now.
  virtual void finish() {}
};

struct WriterOptions {
  Path output;  ///< A .csv or .h5 file. Any other name is a new folder, with a PNG for each input.
  int64_t top = 0;     ///< If above 0, CSV lists so many classes, and has no column for each.
  int64_t step = 0;    ///< The step of the weights, which an HDF5 file records.
  bool force = false;  ///< Whether an existing file may be replaced.
};

/// `form` and `names` must outlive the writer. Throws InputError if the output cannot be used.
std::unique_ptr<PredictionWriter> make_prediction_writer(const WriterOptions& options,
                                                         const PredictionForm& form,
                                                         const InputNames& names);

}  // namespace convoy
