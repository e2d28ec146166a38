// The second half of a phase: sum over ranks, clip, update this rank's share, and share the result.
// All of it is work for the exchange stream. The host's variables go the same way, on its own
// engine.
#pragma once

#include <optional>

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

struct MessageRound {
  std::vector<Message> sends;
  std::vector<Message> receives;
};

/// Runs exchanges, and while it is on adds up their time. That makes the host wait for the engine
/// before and after each, which costs a GPU its overlap and the CPU nothing.
struct ExchangeClock {
  bool is_on = false;
  double seconds = 0;

  void exchange(const Rank& rank, const MessageRound& round);
};

/// Completes an array of which each rank holds its own chunks of some buckets.
class Gatherer {
 public:
  /// The array starts at `offset`, and has `floats_per_chunk` for each of `chunks`.
  Gatherer(const Rank& rank, std::span<const Bucket> buckets, int64_t offset,
           int64_t floats_per_chunk, Range chunks);
  void enqueue(ExchangeClock& clock) const;

 private:
  const Rank& rank_;
  std::vector<MessageRound> rounds_;
};

class Updater {
 public:
  Updater(const Rank& rank, size_t phase, ExchangeClock& clock, bool is_hosts = false);

  /// See Engine::rehearse().
  void rehearse() const;

  /// Sums a bucket over lanes and ranks, once the work now on the lanes' streams is done.
  void enqueue_sum(size_t bucket);

  /// After the last bucket. It sets each bucket's mark, which the lanes' later work must follow.
  void enqueue_update(int64_t step);

 private:
  struct PreparedRound {
    Routine fetches;
    MessageRound messages;
    const Sequence* additions;
  };

  struct PreparedBucket {
    const Sequence* own_additions;
    Routine own_moves;
    std::vector<PreparedRound> rounds;
    Gatherer gatherer;
    const Sequence* roundings;
  };

  PreparedBucket prepare(const Bucket& bucket) const;
  void enqueue_squares();
  void enqueue_results();

  const Rank& rank_;
  ExchangeClock& clock_;
  const Phase& phase_;
  const PhasePlan& plan_;
  UpdateWriter writer_;
  std::vector<PreparedBucket> buckets_;
  const Sequence& scale_terms_;
  Gatherer square_gatherer_;
  Gatherer divisor_gatherer_;
  const Sequence& part_sums_;
  Routine update_;
  const Sequence& averages_;
  std::optional<Routine> scale_;  // only the device's updater has this and `host_`
  std::unique_ptr<Updater> host_;
  kernels::UpdateScalars scalars_;
};

}  // namespace convoy
