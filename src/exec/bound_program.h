#pragma once

#include "convoy/exec/executor.h"
#include "routine.h"

namespace convoy {

/// A program, placed in one lane's activations and in the buffer of sums for one of its turns.
class BoundProgram {
 public:
  /// The turn matters only to a program that contributes.
  BoundProgram(const Rank& rank, const Program& program, const ProgramPlan& plan, size_t lane,
               size_t turn = 0);

  std::byte* address_of(ValueId value) const { return addresses_.at(value); }

  Routine prepare(Range nodes) const;
  /// Prepares all nodes, and then the copies of the carried values.
  Routine prepare_all() const;

 private:
  std::byte* place(int64_t offset, bool on_host) const;

  const Rank& rank_;
  const Program& program_;
  const ProgramPlan& plan_;
  size_t lane_;
  std::vector<std::byte*> addresses_;
};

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
