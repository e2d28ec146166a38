// Running a model on one sample after another, and what its output means: classes, a mask, values
// or a picture.
#pragma once

#include <functional>

#include "convoy/base/files.h"
#include "convoy/exec/inference.h"
#include "convoy/job/task.h"

namespace convoy {

class ProgressBar;

/// A mask has `classes`, and any other prediction `values`. An input that was skipped has neither.
struct Prediction {
  bool is_skipped() const { return values.empty() && classes.empty(); }

  int64_t row = 0;
  std::span<const float> values;      ///< The network's output, or its stitched field.
  std::vector<double> metrics;        ///< The numbers that sum it up; see PredictionForm.
  std::span<const uint16_t> classes;  ///< The likeliest class at each position.
  Shape extents;  ///< Those of a mask or a stitched field. Otherwise the form has the shape.
  bool is_finite = true;  ///< Whether all of the network's output was.
};

/// Calls `use` for each row in order. A row with a negative label is skipped. One rank does it
/// alone.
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
  /// The shape of a prediction's values, or of its mask.
  Shape answer_shape(const Prediction& prediction) const;

  /// Makes it the form of the answers for whole cases, in place of that of a window.
  void take_extents_from(const WindowLayout& windows);

  Kind kind;
  Shape shape;                            ///< The shape of one sample's values.
  std::vector<std::string> metric_names;  ///< Where there are classes, these are their names.
  std::vector<std::string> target_names;  ///< A regression's, if its training data named them.
  bool has_unit_range;                    ///< Whether pictures run from 0 to 1.
  bool extents_differ = false;            ///< Whether `shape` holds only for the first input.
};

struct WindowOptions {
  int threads = 1;  ///< How many stitch.
  /// Whether each rank gets the predictions for a share of the cases. Otherwise the first gets all.
  bool shares_cases = false;
  ProgressBar* progress = nullptr;  ///< It is told how many of all windows are done.
};

/// Calls `use` in order for cases of a dataset of windows, perhaps on another thread. A
/// prediction's row is the number of its case. All ranks call this together, and share the windows.
void predict_cases(const Rank& rank, Dataset& windows, const PredictionForm& form,
                   const WindowOptions& options, const std::function<void(Prediction)>& use);

/// The `count` classes with the largest metrics, best first. A tie goes to the lower number.
std::vector<int32_t> best_classes(const Prediction& prediction, int64_t count);

// Writing predictions as CSV, HDF5 or NumPy files, or as a folder of pictures.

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
  /// A single file appears under its name only now.
  virtual void finish() {}
};

struct WriterOptions {
  Path output;         ///< A .csv, .h5 or .npy file. Any other name is a new folder for PNG files.
  int64_t top = 0;     ///< If above 0, CSV lists so many classes, and has no column for each.
  int64_t step = 0;    ///< The step of the weights, which an HDF5 file records.
  bool force = false;  ///< Whether an existing file may be replaced.
};

/// Whether the output's name is that of no CSV, HDF5 or NumPy file.
bool names_folder(const Path& output);

/// A folder of masks needs more than this can write. `form` and `names` must outlive the writer.
/// Throws InputError if the output cannot be used.
std::unique_ptr<PredictionWriter> make_prediction_writer(const WriterOptions& options,
                                                         const PredictionForm& form,
                                                         const InputNames& names);

}  // namespace convoy
