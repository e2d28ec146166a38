// Scoring each model of a sweep over folds.
#pragma once

#include "convoy/session/evaluate.h"

namespace convoy {

struct FoldsResult {
  std::vector<EvaluateResult> folds;
  Tree spreads;  ///< Each metric's Spread over the folds, by its name.
};

/// Scores each fold of the sweep's best group on its own: on the rows that it held out, unless the
/// options name other data. All ranks call this together, and only the first gets the result.
FoldsResult evaluate_folds(Session& session, const EvaluateOptions& options);
Tree to_tree(const FoldsResult& result);

}  // namespace convoy
