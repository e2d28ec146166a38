// The second half of a step: sum over ranks, clip, update this rank's share, and share the result.
#pragma once

#include "convoy/runtime/rank.h"

namespace convoy {

const Sequence& prepare_additions(const Rank& rank, const std::vector<Addition>& additions);

/// Completes an array of which each rank holds its own chunks.
class Gatherer {
 public:
  /// The array starts at `offset`, and has `floats_per_chunk` for each of the first `chunks`.
  Gatherer(const Rank& rank, int64_t offset, int64_t floats_per_chunk, int64_t chunks);
  void run() const;

 private:
  struct Round {
    std::vector<Message> sends;
    std::vector<Message> receives;
  };

  const Rank& rank_;
  std::vector<Round> rounds_;
};

class Updater {
 public:
  explicit Updater(const Rank& rank);

  /// The lanes' work must have been enqueued. Returns when the step is complete.
  void run(int64_t step);

 private:
  struct Round {
    std::vector<Message> sends;
    std::vector<Message> receives;
    const Sequence* additions;
  };

  const Rank& rank_;
  const Sequence& lane_additions_;
  std::vector<Round> rounds_;
  const Sequence& squares_;
  Gatherer square_gatherer_;
  const Sequence& update_;
  Gatherer variable_gatherer_;
  kernels::UpdateScalars scalars_;
};

}  // namespace convoy
