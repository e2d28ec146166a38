// Writing predictions as CSV, as HDF5, or as a folder of pictures.
#pragma once

#include "convoy/base/files.h"
#include "convoy/eval/prediction.h"

namespace convoy {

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
