// The training loop.
#pragma once

#include "convoy/data/loader.h"
#include "convoy/runtime/rank.h"
#include "convoy/runtime/run_folder.h"

namespace convoy {

struct TrainingData {
  Dataset* train = nullptr;
  Dataset* eval = nullptr;  ///< Optional: scored as training goes.
  Dataset* test = nullptr;  ///< Optional: scored once, at the end.
  OrderSpec order;
};

struct TrainingOptions {
  std::string job;   ///< The resolved job file.
  std::string data;  ///< The training data's fingerprint; needed on the first rank.
  Range steps;       ///< Where `begin` is not 0, the folder holds that step's checkpoint.
  Path init;         ///< Optional starting weights.
  int64_t log_every = 1;
  int64_t eval_every = 1;
  int64_t checkpoint_steps = 0;  ///< One of these two is 0.
  double checkpoint_seconds = 0;
  int64_t keep_checkpoints = 1;
  Tree facts = Tree::table();  ///< For the summary: device, threads, versions.
};

/// All ranks call this together. The results are in the first rank's folder.summary().
void train(const Rank& rank, const TrainingData& data, const TrainingOptions& options,
           RunFolder& folder);

}  // namespace convoy
