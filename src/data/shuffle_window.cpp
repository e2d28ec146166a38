#include "shuffle_window.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace convoy {
namespace {

/// With a block to spare, refill() stops only once a whole window is in memory.
int64_t cell_count(const RowOrder& order) {
  return order.largest_window() + order.block_rows();
}

/// The rows in memory, and the current window's used ones.
int64_t ring_size(const RowOrder& order) {
  return cell_count(order) + order.largest_window();
}

}  // namespace

ShuffleWindow::ShuffleWindow(Dataset& dataset, const RowOrder& order, int64_t slot, Range positions,
                             RowBuffer& block)
    : dataset_(dataset),
      order_(order),
      block_(block),
      slot_(slot),
      window_(order.window_at(positions.begin)),
      first_served_(positions.begin),
      next_used_(window_.begin),
      unread_{window_.begin, order.window_at(positions.end - 1).end},
      next_rows_(order.rows_from(slot, unread_.begin)),
      cells_(cell_count(order), dataset.info().row_bytes()),
      free_cells_(cell_count(order)),
      cell_ring_(ring_size(order)) {
  std::iota(free_cells_.rbegin(), free_cells_.rend(), 0);
}

int64_t ShuffleWindow::bytes_needed(const RowOrder& order, int64_t row_bytes) {
  return checked_add(RowBuffer::bytes_needed(cell_count(order), row_bytes),
                     checked_mul(cell_count(order) + ring_size(order), sizeof(int64_t)));
}

void ShuffleWindow::take(RowBuffer& batch, int64_t row) {
  // A start in mid-window drops the rows that earlier steps used.
  while (next_used_ < first_served_) advance();
  batch.copy_row(row, cells_, advance());
}

bool ShuffleWindow::read_into_free_cells(Range rows) {
  std::array<std::byte*, 1024> images;
  if (rows.size() > std::ssize(images)) return false;
  for (int64_t i = 0; i < rows.size(); ++i) images[i] = cells_.image(free_cells_.rbegin()[i]);
  return dataset_.read_scattered(rows, std::span(images).first(rows.size()), block_.label(0));
}

void ShuffleWindow::refill() {
  while (!unread_.empty()) {
    const int64_t count = std::min(next_rows_.size(), unread_.size());
    if (count > std::ssize(free_cells_)) return;
    const Range rows{next_rows_.begin, next_rows_.begin + count};
    const bool is_in_place = read_into_free_cells(rows);
    if (!is_in_place) dataset_.read(rows, block_.image(0), block_.label(0));
    for (int64_t i = 0; i < count; ++i) {
      if (!is_in_place) cells_.copy_row(free_cells_.back(), block_, i);
      *cells_.label(free_cells_.back()) = *block_.label(i);
      cell_at(unread_.begin++) = free_cells_.back();
      free_cells_.pop_back();
    }
    next_rows_ = order_.rows_from(slot_, unread_.begin);
  }
}

int64_t ShuffleWindow::advance() {
  if (next_used_ == window_.end) window_ = order_.window_at(next_used_);
  refill();
  const int64_t cell = cell_at(order_.source_of(slot_, window_, next_used_++));
  free_cells_.push_back(cell);
  return cell;
}

}  // namespace convoy
