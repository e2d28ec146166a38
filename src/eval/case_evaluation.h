// Scoring the whole cases of a dataset of windows.
#pragma once

#include <optional>

#include "convoy/eval/evaluation.h"
#include "mask_scores.h"
#include "overlays.h"

namespace convoy {

/// One evaluation of masks or fields. What it keeps for each micro-batch and for each case is added
/// up in their order by the first rank, so the result does not depend on the ranks.
class CaseEvaluation {
 public:
  /// The arguments must outlive it.
  CaseEvaluation(const Rank& rank, Dataset& windows, Confusion& confusion,
                 const EvaluatorOptions& options);

  /// All ranks call this together. Returns `samples`, which counts the cases, and the metrics.
  /// Those of the eval program are means over the windows, unless the host has its own.
  Tree run(Inference& inference, ProgressBar* progress);

  // After run(), the first rank may call these.

  /// Null for fields.
  const MaskScores* masks() const { return masks_ ? &*masks_ : nullptr; }
  /// Null for fields, and unless the options ask for them.
  const Overlays* overlays() const { return overlays_ ? &*overlays_ : nullptr; }
  /// The sums of all cases, as target_scores.h has them. Empty for masks.
  std::span<const double> target_sums() const { return target_sums_; }

  static int64_t host_bytes(const Graph& graph, const Dataset& windows, int ranks,
                            const EvaluatorOptions& options);

 private:
  void score_mask(const StitchedCase& answer, const InferenceSlot& outputs, int64_t sample);
  void score_field(const StitchedCase& answer, const InferenceSlot& outputs, int64_t sample);
  /// Calls visit(first slice, truth) for blocks of a case's slices, with its mask or targets.
  template <class Value, class Visit>
  void read_truth(const StitchedCase& answer, const Visit& visit) const;

  void collect();
  std::vector<double> sums_of_metrics() const;

  const Rank& rank_;
  Dataset& windows_;
  const WindowLayout& layout_;
  Confusion& confusion_;
  int threads_;
  CaseOwners owners_;
  WindowOutput output_;

  std::vector<float> metric_sums_;  // [micro-batch, metric of the eval program]
  std::optional<MaskScores> masks_;
  std::optional<Overlays> overlays_;
  std::vector<double> target_sums_;
  std::vector<double> case_sums_;  // [case, sum of a target]
};

}  // namespace convoy
