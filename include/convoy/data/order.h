// Which rows each slot trains on. The order never depends on ranks, threads or memory.
#pragma once

#include <cstdint>

#include "convoy/base/shape.h"

namespace convoy {

struct OrderSpec {
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t slots = 1;         ///< Micro-batches in a batch.
  int64_t micro_batch = 1;   ///< Rows in a slot.
  bool shuffle = true;       ///< false: step k of an epoch takes rows k*batch onward.
  int64_t window_bytes = 0;  ///< The shuffle window, for all slots together.
  uint64_t seed = 0;
  int64_t chunk_rows = 1;  ///< Blocks are whole chunks of the file, where windows are large enough.
  bool is_endless = false;  ///< Unshuffled only: step k of the whole run takes rows k*batch onward.

  /// The last partial batch of an epoch is left out.
  int64_t steps_per_epoch() const { return rows / (slots * micro_batch); }
};

/// Where a keyed permutation of [0, count) sends `index`.
int64_t permute(uint64_t key, int64_t count, int64_t index);

/// The order of an OrderSpec, as pure functions; docs/format-reference.md defines it.
///
/// Each slot has a stream of rows that runs on through the epochs, and step k uses its positions
/// [k * micro_batch, (k + 1) * micro_batch). The stream is read in order and cut into windows, and
/// each window's rows are used in a shuffled order.
class RowOrder {
 public:
  /// Throws InputError when the rows do not fill one batch.
  explicit RowOrder(const OrderSpec& spec);

  /// The file's row that is sample `index` of `slot` at `step`.
  int64_t row(int64_t step, int64_t slot, int64_t index) const;

  /// The rest is for shuffled orders only.
  int64_t block_rows() const { return block_rows_; }
  int64_t largest_window() const { return ceil_div(run_rows_, windows_); }

  /// The positions of the window that holds `position`.
  Range window_at(int64_t position) const;

  /// The position at which the row was read that `slot` uses at `position`, which is in `window`.
  int64_t source_of(int64_t slot, Range window, int64_t position) const;

  /// The file's rows that `slot` reads from `position` on, as far as they are in one block and
  /// contiguous.
  Range rows_from(int64_t slot, int64_t position) const;

 private:
  OrderSpec spec_;
  int64_t run_rows_;  ///< A slot's rows in an epoch.
  int64_t windows_;   ///< A slot's windows in an epoch.
  int64_t block_rows_;
};

}  // namespace convoy
