#include "shuffle_window.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace convoy {
namespace {

/// The rows in memory, and the current window's used ones.
int64_t ring_size(const RowOrder& order) {
  return ShuffleWindow::cell_count(order) + order.largest_window();
}

}  // namespace

ShuffleWindow::ShuffleWindow(Dataset& dataset, const RowOrder& order, int64_t slot, Range positions,
                             int64_t spare_rows, RowBuffer& block)
    : dataset_(dataset),
      order_(order),
      block_(block),
      slot_(slot),
      window_(order.window_at(positions.begin)),
      first_served_(positions.begin),
      next_used_(window_.begin),
      unread_{window_.begin, order.window_at(positions.end - 1).end},
      next_rows_(order.rows_from(slot, unread_.begin)),
      cells_(cell_count(order) + spare_rows, dataset.info().row_bytes()),
      free_cells_(cell_count(order) + spare_rows),
      cell_ring_(ring_size(order) + spare_rows) {
  std::iota(free_cells_.rbegin(), free_cells_.rend(), 0);
}

/// With a block to spare, claiming stops only once a whole window is in memory.
int64_t ShuffleWindow::cell_count(const RowOrder& order) {
  return order.largest_window() + order.block_rows();
}

int64_t ShuffleWindow::bytes_needed(const RowOrder& order, int64_t row_bytes) {
  return checked_add(RowBuffer::bytes_needed(cell_count(order), row_bytes),
                     checked_mul(cell_count(order) + ring_size(order), sizeof(int64_t)));
}

int64_t ShuffleWindow::bytes_per_spare_row(int64_t row_bytes) {
  return RowBuffer::bytes_needed(1, row_bytes) + 2 * int64_t{sizeof(int64_t)};
}

std::optional<ShuffleWindow::Block> ShuffleWindow::claim_block() {
  const int64_t count = std::min(next_rows_.size(), unread_.size());
  if (count == 0 || count > std::ssize(free_cells_)) return std::nullopt;
  const Block block{this, {next_rows_.begin, next_rows_.begin + count}, unread_.begin};
  for (int64_t i = 0; i < count; ++i) {
    cell_at(unread_.begin++) = free_cells_.back();
    free_cells_.pop_back();
  }
  next_rows_ = order_.rows_from(slot_, unread_.begin);
  return block;
}

bool ShuffleWindow::read_into_cells(const Block& block) {
  std::array<std::byte*, 1024> images;
  const int64_t count = block.rows.size();
  if (count > std::ssize(images)) return false;
  for (int64_t i = 0; i < count; ++i) images[i] = cells_.image(cell_at(block.position + i));
  return dataset_.read_scattered(block.rows, std::span(images).first(count), block_.label(0));
}

void ShuffleWindow::read(const Block& block) {
  const bool is_in_place = read_into_cells(block);
  if (!is_in_place) dataset_.read(block.rows, block_.image(0), block_.label(0));
  for (int64_t i = 0; i < block.rows.size(); ++i) {
    const int64_t cell = cell_at(block.position + i);
    if (!is_in_place) cells_.copy_row(cell, block_, i);
    *cells_.label(cell) = *block_.label(i);
  }
}

void ShuffleWindow::take(RowBuffer& batch, int64_t row) {
  // A start in mid-window drops the rows that earlier steps used.
  while (next_used_ < first_served_) advance();
  batch.copy_row(row, cells_, advance());
}

int64_t ShuffleWindow::advance() {
  const int64_t cell = cell_at(order_.source_of(slot_, window_, next_used_++));
  free_cells_.push_back(cell);
  if (next_used_ == window_.end) window_ = order_.window_at(next_used_);
  return cell;
}

}  // namespace convoy
