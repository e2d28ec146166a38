#pragma once

#include "routine.h"

namespace convoy {

std::vector<Command> commands_of(const Rank& rank, const std::vector<Addition>& additions);

/// Brings the copies in 16 bits of these floats of the variables up to date.
std::vector<Command> roundings_of(const Rank& rank, Range floats);

/// Writes the commands of one phase's update, for the variables in one memory.
class UpdateWriter {
 public:
  UpdateWriter(const Rank& rank, size_t phase)
      : rank_(rank),
        index_(phase),
        phase_(rank.graph.phases[phase]),
        plan_(rank.plan.phases[phase]) {}

  /// The chunks whose squares make up the gradient norm: none where it is not needed.
  Range norm_chunks() const;
  Range divisor_chunk() const;

  /// Sums the squares in this rank's chunks, and copies the divisor if it has that, for a gather.
  std::vector<Command> scale_terms() const;
  /// Adds up each part's squares chunk by chunk, so that the norm does not depend on the ranks. It
  /// uploads the table that the command reads.
  std::vector<Command> part_sums() const;
  /// On the device: completes the scalars from both memories' parts, and gives the host a copy.
  Routine scale() const;
  /// Updates this rank's share: in each bucket, a command for each run of variables with one rule.
  Routine updates() const;
  /// Every rank keeps all of each average, which saves a second gather.
  std::vector<Command> averages() const;

 private:
  /// Neighbouring variables with equal update rules, with the padding between them.
  struct Group {
    Range floats;
    const Variable* first;
    const Variable* last;
    const UpdateRule* rule;
    int64_t to_source;  ///< For averages, the floats from each to its source.

    std::string label() const;
  };

  std::vector<Group> groups_of(const std::vector<VariableId>& ids) const;
  kernels::UpdateScalars* scalars() const;
  float* part_row(int64_t row) const;
  std::vector<Command> scale_commands() const;
  std::vector<Command> updates_in(const std::vector<Group>& groups, const Bucket& bucket,
                                  const StateRun& run) const;

  const Rank& rank_;
  size_t index_;
  const Phase& phase_;
  const PhasePlan& plan_;
};

}  // namespace convoy
