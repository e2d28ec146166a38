#pragma once

#include <memory>
#include <optional>
#include <set>

#include "convoy/base/picture.h"
#include "convoy/base/tree.h"
#include "convoy/exec/inference.h"

namespace convoy {

class CaseEvaluation;
class Confusion;
class ProgressBar;
class Scorer;

/// For datasets of windows.
struct EvaluatorOptions {
  int threads = 1;  ///< How many stitch.
  bool draws_overlays = false;
};

/// Scores datasets. Their micro-batches are shared out among the slots by row number. Each slot
/// sums its own in order, and then the slots are summed in order, so the result does not depend on
/// the ranks, and sums take the same memory for any number of rows.
///
/// Where the program takes no padding, one of the graph's `eval_ends` scores an uneven end.
///
/// Where the program carries state, micro-batch i goes to slot i % slots, as in training.
///
/// A dataset of windows, which masks must be, is scored on its whole cases, and shared out by
/// those.
class Evaluator {
 public:
  /// Holds buffers for datasets of up to `most_rows` rows.
  Evaluator(const Rank& rank, int64_t most_rows, const EvaluatorOptions& options);
  ~Evaluator();

  /// All ranks call this together. Returns `samples`, and each of metric_names().
  /// `progress` is told how many of all rows are done, going by this rank's.
  Tree evaluate(Dataset& dataset, ProgressBar* progress = nullptr);

  /// After evaluate(), the first rank gets `classes`, with a table of metrics for each, and perhaps
  /// `confusion`. A regression gives `targets` likewise, and perhaps `points` to plot. Null without
  /// either, or with more than
  /// anyone would read. Masks also give `cases`, with the Dice of each, and with overlays the names
  /// of the cases that those show, as `overlays`. The dataset must still exist.
  Tree details() const;

  /// After evaluate(), on the first rank: a few cases with their true and predicted masks. There
  /// are none without masks, or unless the options ask for them.
  std::optional<Picture> overlays() const;
  /// The size of that picture, and nothing where a dataset has none.
  static std::optional<Picture> overlays_shape(const Dataset& dataset);

  static std::vector<std::string> metric_names(const Graph& graph);
  /// The RAM that evaluating takes on the first rank, which needs the most.
  static int64_t host_bytes(const Graph& graph, int64_t most_rows, int64_t lanes, int ranks);
  /// What a dataset of windows adds to that, and 0 for any other. A GPU's outputs are held twice.
  static int64_t window_bytes(const Graph& graph, const Dataset& dataset, int64_t gpu_lanes,
                              int ranks, const EvaluatorOptions& options);
  /// The host's work for each row.
  static double scoring_flops(const Graph& graph);

 private:
  struct Turn {
    int64_t slot;
    int64_t micro_batch;
    int64_t time;  ///< In its slot's stream, where state is carried.
  };

  int64_t count_micro_batches(int64_t rows) const;
  Range rows_of_rank(int rank, int64_t rows) const;
  void score_in_order(Dataset& source);
  void score_streams(Dataset& source);
  void run_turns(Dataset& dataset);
  void run_end(const EvalEnd& end, Dataset& dataset, const Turn& turn);
  void warn_of_unscored_rows(const DatasetInfo& info, int64_t scored);
  void take_in(const InferenceSlot& results, const Turn& turn, int64_t rows);
  void collect_kept_rows(int64_t rows);

  const Rank& rank_;
  EvaluatorOptions options_;
  std::vector<std::unique_ptr<Scorer>> scorers_;
  std::unique_ptr<Inference> inference_;
  std::vector<std::unique_ptr<Inference>> ends_;  // for each of the graph's eval_ends
  std::set<std::string> warned_of_;               // datasets with rows that are left out
  std::vector<Turn> turns_;                       // one per lane at most
  int64_t width_ = 0;                             // the metrics' sums, then each scorer's
  std::vector<double> own_sums_;                  // [slot of this rank, width]
  std::vector<double> all_sums_;                  // [rank, slot of it, width]
  std::vector<std::vector<float>> kept_;  // per scorer: this rank's rows, or on the first all
  std::vector<double> totals_;
  std::unique_ptr<Confusion> confusion_;
  std::unique_ptr<CaseEvaluation> cases_;  // It is null unless the last dataset had windows.
  ProgressBar* progress_ = nullptr;
  int64_t rows_ = 0;       // of the last dataset
  int64_t rows_done_ = 0;  // by this rank
};

}  // namespace convoy
