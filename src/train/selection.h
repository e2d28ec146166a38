#pragma once

#include "convoy/base/tree.h"

namespace convoy {

/// Which evaluation has been the best so far. It travels in checkpoints, so that interruptions
/// change neither the choice nor where a run stops early.
struct Selection {
  std::string rule;       ///< The metric and the data. Values under another rule mean nothing.
  int64_t best_step = 0;  ///< 0: none yet.
  double best_value = 0;
  int64_t evaluations_since_best = 0;
  Tree best_eval;  ///< All metrics of the best evaluation. Null if the checkpoint has no record.

  /// Returns whether this step is the new best. A tie goes to the lower loss, since accuracy on a
  /// small split often peaks long before the model has finished learning.
  bool consider(int64_t step, const std::string& metric, const Tree& metrics);

  /// The run summary's `best` and `best_eval`. There must be a best step.
  Tree summary(const std::string& metric) const;

  std::string to_text() const;
  static Selection from_text(const std::string& text);
};

}  // namespace convoy
