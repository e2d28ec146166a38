// Running a trained model on files or on a dataset.
#pragma once

#include "convoy/eval/prediction.h"
#include "convoy/session/model_options.h"

namespace convoy {

struct PredictOptions {
  ModelOptions model;
  DeviceOptions device;
  std::vector<std::string> inputs;  ///< Images, volumes and folders of them, or else FILE.h5:SPLIT.
  Path output;                      ///< As WriterOptions has it. If empty, nothing is written.
  int64_t top = 0;       ///< If above 0, a CSV file lists only so many of the best classes.
  Path classes;          ///< A text file with a class's name on each line.
  std::string encoding;  ///< The encoding of that file, if it is not UTF-8.
  Shape size;            ///< The size to bring images to, if the weights do not record one.
  int64_t batch = 0;  ///< The samples in a micro-batch. 0 chooses a size that takes little memory.
  bool skip_bad = false;  ///< Whether to go on without files that cannot be used.
  bool force = false;     ///< Whether an existing output may be replaced.
  bool shows_progress = true;
  /// Unless it is empty, the only input is a .npy of many samples, with its axes in this order.
  std::string layout;
};

struct PredictResult {
  UsedWeights weights;
  int64_t samples = 0;
  int64_t skipped = 0;
  Tree means;               ///< For pictures, the mean of each metric by name; otherwise null.
  std::string scored_part;  ///< What those metrics cover, if not the whole pictures: "holes".
  Path output;
};

/// It is called in order for each input that was not skipped. The prediction's values and classes
/// are valid only during the call.
using PredictionUse =
    std::function<void(const std::string& input, const PredictionForm&, const Prediction&)>;

/// Hands on each prediction as it is made, and keeps none. The ranks share the windows that cover
/// the inputs of a segmentation or of a regression of fields, and other work is the first rank's.
/// Only that rank calls `use`, perhaps on another thread, but all must be given one or none.
PredictResult predict(Session& session, const PredictOptions& options,
                      const PredictionUse& use = {});
Tree to_tree(const PredictResult& result);

}  // namespace convoy
