#pragma once

#include <map>

#include "routine.h"

namespace convoy {

/// Prepares the moves of partial sums between a device and its spill area.
class SumMover {
 public:
  explicit SumMover(const Rank& rank) : rank_(rank) {}

  /// The routine is for the exchange stream, and only enqueues.
  Routine prepare(const std::vector<SumMove>& moves);

 private:
  /// Adds so many floats of the window to those at an offset in the arena.
  const Sequence& addition_to(int64_t offset, int64_t count);

  const Rank& rank_;
  std::map<std::pair<int64_t, int64_t>, const Sequence*> additions_;  ///< Many slots share each.
};

}  // namespace convoy
