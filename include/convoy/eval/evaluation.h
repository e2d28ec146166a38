#pragma once

#include <memory>

#include "convoy/base/tree.h"
#include "convoy/exec/inference.h"

namespace convoy {

class Confusion;
class ProgressBar;
class Scorer;

/// Scores datasets. Their micro-batches are shared out among the slots by row number. Each slot
/// sums its own in order, and then the slots are summed in order, so the result does not depend on
/// the ranks, and sums take the same memory for any number of rows.
///
/// Where the program carries state, micro-batch i goes to slot i % slots, as in training.
class Evaluator {
 public:
  /// Holds buffers for datasets of up to `most_rows` rows.
  Evaluator(const Rank& rank, int64_t most_rows);
  ~Evaluator();

  /// All ranks call this together. Returns `samples`, and each of metric_names().
  /// `progress` is told how many of all rows are done, going by this rank's.
  Tree evaluate(Dataset& dataset, ProgressBar* progress = nullptr);

  /// After evaluate(), the first rank gets `classes`, with a table of metrics for each, and perhaps
  /// `confusion`. A regression gives `targets` likewise, and perhaps `points` to plot. Null without
  /// either, or with more than
  /// anyone would read.
  Tree details() const;

  static std::vector<std::string> metric_names(const Graph& graph);
  /// The RAM that evaluating takes on the first rank, which needs the most.
  static int64_t host_bytes(const Graph& graph, int64_t most_rows, int64_t lanes, int ranks);
  /// The host's work for each row.
  static double scoring_flops(const Graph& graph);

 private:
  struct Turn {
    int64_t slot;
    int64_t micro_batch;
    int64_t time;  ///< In its slot's stream, where state is carried.
  };

  Range rows_of_rank(int rank, int64_t rows) const;
  void score_in_order(Dataset& source);
  void score_streams(Dataset& source);
  void run_turns(Dataset& dataset);
  void take_in(const InferenceSlot& results, const Turn& turn, int64_t rows);
  void collect_kept_rows(int64_t rows);

  const Rank& rank_;
  std::vector<std::unique_ptr<Scorer>> scorers_;
  std::unique_ptr<Inference> inference_;
  std::vector<Turn> turns_;               // one per lane at most
  int64_t width_ = 0;                     // the metrics' sums, then each scorer's
  std::vector<double> own_sums_;          // [slot of this rank, width]
  std::vector<double> all_sums_;          // [rank, slot of it, width]
  std::vector<std::vector<float>> kept_;  // per scorer: this rank's rows, or on the first all
  std::vector<double> totals_;
  std::unique_ptr<Confusion> confusion_;
  ProgressBar* progress_ = nullptr;
  int64_t rows_ = 0;       // of the last dataset
  int64_t rows_done_ = 0;  // by this rank
};

}  // namespace convoy
