// The training loop.
#pragma once

#include "convoy/data/loader.h"
#include "convoy/exec/rank.h"
#include "convoy/job/job.h"
#include "convoy/run_dir/folder.h"

namespace convoy {

struct TrainingData {
  Dataset* train = nullptr;
  Dataset* eval = nullptr;  ///< Optional: scored as training goes.
  Dataset* test = nullptr;  ///< Optional: scored once, at the end.
  OrderSpec order;
  int64_t memory = 0;         ///< The job's data_memory; 0 for the default.
  int cores = 1;              ///< A rank's, on which it decodes.
  bool repeats_rows = false;  ///< Whether the job trains for more than an epoch.
  bool keeps_pages = false;   ///< Whether a node has room for the files in its page cache.
  bool is_staged = false;

  int64_t eval_rows() const { return eval != nullptr ? eval->info().rows : 0; }
  int64_t test_rows() const { return test != nullptr ? test->info().rows : 0; }
  int64_t most_held_out_rows() const { return std::max(eval_rows(), test_rows()); }
};

/// When the job's allocation ends.
struct Deadline {
  double end = 0;     ///< Unix time; 0 for none.
  double length = 0;  ///< The length of the whole allocation, in seconds.
  /// Optional: asks the scheduler for `end` again, which it moves when it suspends the job.
  std::function<double()> find_end;
};

struct TrainingOptions {
  std::string job;      ///< The resolved job file.
  std::string data;     ///< The training data's fingerprint; needed on the first rank.
  std::string modules;  ///< As CheckpointHeader::modules; needed on the first rank.
  Range steps;          ///< Where `begin` is not 0, the folder holds that step's checkpoint.
  TrainSpec spec;       ///< The job's [train], in which `eval_every` and `log_every` are above 0.
  std::vector<int64_t> further_evals;  ///< Steps that are evaluated whatever `eval_every` is.
  Deadline deadline;                   ///< Needed on the first rank.
  bool is_batch_job = false;           ///< Whether a scheduler runs it.
  bool pauses_on_signals = false;  ///< Whether to call let_signals_pause() before the first step.
  double earlier_seconds =
      0;  ///< This process's time before the run, which is no part of its start-up.
  std::function<int64_t()> used_gpu_bytes;  ///< Optional: what the first rank's card holds now.
  RunSummary facts;  ///< What the summary says of this start: its device, its job, its plan.
};

/// All ranks call this together, and the first has claimed the folder. Its summary has the results.
/// Returns `paused` after a checkpoint that a signal, a cancellation or the deadline asked for.
ExitStatus train(const Rank& rank, const TrainingData& data, const TrainingOptions& options,
                 RunFolder& folder);

}  // namespace convoy
