#pragma once

#include <algorithm>
#include <cstdint>

namespace convoy {

/// What it takes to read a part of an array.
struct ReadCost {
  int64_t scratch_bytes = 0;  ///< The most that it takes of ReadScratch.
  int64_t fetched_bytes = 0;  ///< About how much comes from the file, counted before compression,
  int64_t reads = 0;          ///< and in about how many calls to the file system.

  /// The cost of this and then `next`.
  ReadCost then(const ReadCost& next) const {
    return {std::max(scratch_bytes, next.scratch_bytes), fetched_bytes + next.fetched_bytes,
            reads + next.reads};
  }

  /// A bound on the cost of either this or `other`.
  ReadCost either(const ReadCost& other) const {
    return {std::max(scratch_bytes, other.scratch_bytes),
            std::max(fetched_bytes, other.fetched_bytes), std::max(reads, other.reads)};
  }
};

}  // namespace convoy
