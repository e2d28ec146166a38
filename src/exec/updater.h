// The second half of a phase: sum over ranks, clip, update this rank's share, and share the result.
// All of it is work for the exchange stream. The host's variables go the same way, on its own
// engine.
#pragma once

#include <optional>

#include "update_writer.h"

namespace convoy {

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
  struct PreparedBucket {
    const Sequence* own_additions;
    std::vector<MessageRound> rounds;
    std::vector<const Sequence*> additions;  ///< One sequence follows each round.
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
