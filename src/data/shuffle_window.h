#pragma once

#include <vector>

#include "convoy/data/dataset.h"
#include "convoy/data/order.h"
#include "row_buffer.h"

namespace convoy {

/// Hands out one slot's rows in their shuffled order. It has cells for a window and a block. Cells
/// that the current window frees take the next one's blocks, so reading never comes in bursts.
class ShuffleWindow {
 public:
  /// Serves `positions` of the slot's stream. Reads pass through `block`, which holds
  /// order.block_rows() and may be shared by the windows of one thread.
  ShuffleWindow(Dataset& dataset, const RowOrder& order, int64_t slot, Range positions,
                RowBuffer& block);

  /// Copies the next row to `row` of `batch`.
  void take(RowBuffer& batch, int64_t row);

  static int64_t bytes_needed(const RowOrder& order, int64_t row_bytes);

 private:
  /// Takes the cells from the back, and leaves the labels in the block. False if it cannot.
  bool read_into_free_cells(Range rows);
  void refill();

  /// Frees and returns the next row's cell, whose content lasts until the next refill().
  int64_t advance();

  int64_t& cell_at(int64_t position) { return cell_ring_[position % std::ssize(cell_ring_)]; }

  Dataset& dataset_;
  const RowOrder& order_;
  RowBuffer& block_;
  int64_t slot_;

  // Positions in the stream.
  Range window_;
  int64_t first_served_;
  int64_t next_used_;
  Range unread_;

  Range next_rows_;  ///< The file's rows at unread_.begin.
  RowBuffer cells_;
  std::vector<int64_t> free_cells_;
  std::vector<int64_t> cell_ring_;  ///< For each position in [window_.begin, unread_.begin).
};

}  // namespace convoy
