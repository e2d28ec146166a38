#pragma once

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

}  // namespace convoy
