#pragma once

#include "bound_program.h"
#include "convoy/exec/executor.h"

namespace convoy {

/// Runs a program on lane 0, and looks for values that are not finite. It updates nothing.
class ValueProbe {
 public:
  ValueProbe(const Rank& rank, const Program& program, const ProgramPlan& plan);

  // The program's feeds must be in place for each of these.

  /// Quickly tells whether the losses and the contributions to the weights are finite.
  bool are_results_finite();
  std::optional<BadValue> find_first_bad_value();

  /// One routine for each of the program's nodes.
  const std::vector<Routine>& nodes() const { return nodes_; }

 private:
  bool is_finite(ValueId id);

  const Rank& rank_;
  const Program& program_;
  BoundProgram bound_;
  std::vector<Routine> nodes_;
  std::vector<std::byte> piece_;
};

}  // namespace convoy
