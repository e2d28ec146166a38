// Saying what each of a plan's savings gains and costs.
#pragma once

#include "convoy/session/fit_problem.h"

namespace convoy {

/// For plans and logs.
struct SavingStep {
  std::string kind;
  std::string text;
  int64_t saved_bytes = 0;
  double seconds = 0;  ///< What it adds to a step, by the model of time.
  double share = 0;    ///< The same, of a step without savings.

  bool is_always_taken() const { return kind == "reuse" || kind == "sharding"; }
  /// "saves 1.2 GiB, for 14% more time".
  std::string effect() const;
};

/// Each is measured on top of those before it. The first ones cost nothing, and are always taken.
std::vector<SavingStep> steps_of(const FitProblem& problem, const Savings& savings,
                                 const Rates& rates);
Tree steps_tree(const std::vector<SavingStep>& steps);

}  // namespace convoy
