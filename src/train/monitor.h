// What a run records as it trains: metrics, evaluations, sample grids, layer times and its summary.
#pragma once

#include "convoy/eval/evaluation.h"
#include "convoy/eval/sampler.h"
#include "convoy/exec/executor.h"
#include "timekeeper.h"

namespace convoy {

/// All ranks call begin(), evaluate() and report() together. Only the first rank writes, and only
/// it calls log_step() and record_layer_times(). A `step` is the number of steps that are done.
class Monitor {
 public:
  Monitor(const Rank& rank, const TrainingData& data, const TrainingOptions& options,
          RunFolder& folder, Timekeeper& times);

  Evaluator& evaluator() { return evaluator_; }

  /// Begins this start's records, with the options' facts and `changes`.
  void begin(RunSummary changes);

  /// Scores the variables, which must hold the weights of `step`. `kind` is "eval" or "test". A
  /// segmentation leaves its overlays as the step's grid.
  Tree evaluate(const char* kind, int64_t step, Dataset& dataset);

  /// Updates the summary with the progress, the times, the memory in use, and `changes`.
  void report(int64_t step, const RunSummary& changes);

  /// Logs the last step, whose batches are given, and returns a note for the progress bar.
  std::string log_step(int64_t step, Executor& executor, std::span<const MicroBatch> batches);

  /// Saves a grid of samples, if the task makes pictures.
  void draw_samples(int64_t step);

  /// Times one micro-batch, or a few where those are under 1% of the work that is left.
  void record_layer_times(int64_t step, Executor& executor, const MicroBatch& batch);

 private:
  Tree metrics_line(const char* kind, int64_t step, const Tree& metrics) const;

  const Rank& rank_;
  const TrainingData& data_;
  const TrainingOptions& options_;
  RunFolder& folder_;
  Timekeeper& times_;
  Evaluator evaluator_;
  std::optional<Sampler> sampler_;
};

}  // namespace convoy
