#pragma once

#include "convoy/runtime/rank.h"

namespace convoy {

/// A program, placed in one lane's activations and one buffer of sums.
class BoundProgram {
 public:
  BoundProgram(const Rank& rank, const Program& program, const ProgramPlan& plan, const Lane& lane,
               int64_t sums);

  std::byte* address_of(ValueId value) const { return addresses_.at(value); }

  const Sequence& prepare(Range nodes) const { return rank_.engine.prepare(commands_of(nodes)); }
  /// All nodes, and then the carries.
  const Sequence& prepare_all() const;

 private:
  std::byte* place(int64_t offset) const { return offset == not_placed ? nullptr : area_ + offset; }
  std::vector<Command> commands_of(Range nodes) const;

  const Rank& rank_;
  const Program& program_;
  const ProgramPlan& plan_;
  std::byte* area_;
  std::vector<std::byte*> addresses_;
};

}  // namespace convoy
