// What the operations on a trained model have in common.
#pragma once

#include "convoy/job/job.h"

namespace convoy {

struct Session;

struct ModelOptions {
  Path source;                     ///< A run, a sweep, a checkpoint or a safetensors file.
  std::string checkpoint;          ///< In a run: "best", "last" or a step. See choose_checkpoint().
  Path job;                        ///< The network's job file, for weights from another tool.
  std::vector<Override> settings;  ///< Changes to the job, from --set.
};

struct DeviceOptions {
  std::string kind = "auto";  ///< Or "cpu" or "cuda".
  int threads = 0;            ///< 0 takes this rank's share of the cores.
};

/// The weights that gave a result.
struct UsedWeights {
  Path file;
  int64_t step = 0;  ///< It is 0 if the file does not record one.
  /// For the mean of a sweep's folds, `file` is the sweep's folder, and these are its models.
  std::vector<UsedWeights> folds;
};

/// A table of `model`, `step` and any `folds`, followed by the keys of `rest`.
Tree with_weights(const UsedWeights& weights, const Tree& rest);

}  // namespace convoy
