// Which rows each slot trains on. The order never depends on ranks, threads or memory.
#pragma once

#include <cstdint>

namespace convoy {

struct OrderSpec {
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t slots = 1;         ///< Micro-batches in a batch.
  int64_t micro_batch = 1;   ///< Rows in a slot.
  bool shuffle = true;       ///< false: step k of an epoch takes rows k*batch onward.
  int64_t window_bytes = 0;  ///< The shuffle window, for all slots together.
  uint64_t seed = 0;

  /// The last partial batch of an epoch is left out.
  int64_t steps_per_epoch() const { return rows / (slots * micro_batch); }
};

}  // namespace convoy
