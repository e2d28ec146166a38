// Changing anything here changes the weights of every job.
#include "convoy/data/order.h"

#include <algorithm>
#include <bit>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"

namespace convoy {
namespace {

constexpr int64_t min_blocks_per_window = 32;
constexpr int64_t ample_blocks_per_window = 256;
constexpr int64_t efficient_read_bytes = 64 << 10;

enum class Purpose : uint64_t { rotation = 1, blocks = 2, window = 3 };

uint64_t key_for(Purpose purpose, uint64_t seed, int64_t epoch) {
  return hash64(hash64(seed, static_cast<uint64_t>(purpose)), epoch);
}

int64_t run_rows_of(const OrderSpec& spec) {
  ensure(spec.slots > 0 && spec.micro_batch > 0 && spec.row_bytes > 0, "a batch is not empty");
  const int64_t batch = checked_mul(spec.slots, spec.micro_batch);
  if (spec.rows < batch) {
    throw InputError("the training data has {}, fewer than one batch of {}; lower train.batch",
                     count_of(spec.rows, "sample"), batch);
  }
  return spec.steps_per_epoch() * spec.micro_batch;
}

int64_t window_count(const OrderSpec& spec, int64_t run_rows) {
  const int64_t most_rows = std::max<int64_t>(1, spec.window_bytes / spec.slots / spec.row_bytes);
  const int64_t least_rows = std::max(min_blocks_per_window, spec.micro_batch);
  return std::max<int64_t>(1, std::min(ceil_div(run_rows, most_rows), run_rows / least_rows));
}

int64_t block_rows_of(int64_t window_rows, const OrderSpec& spec) {
  const int64_t most = std::max<int64_t>(1, window_rows / min_blocks_per_window);
  if (spec.chunk_rows > most) return most;
  const int64_t efficient =
      std::max(window_rows / ample_blocks_per_window, efficient_read_bytes / spec.row_bytes);
  return std::max<int64_t>(1, std::min(most, efficient) / spec.chunk_rows) * spec.chunk_rows;
}

}  // namespace

// A Feistel network permutes the next power of two, and is applied again until the result is in
// range (under twice on average).
int64_t permute(uint64_t key, int64_t count, int64_t index) {
  constexpr uint64_t rounds = 6;
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
  const int low_bits = bits / 2;
  const uint64_t low_mask = (uint64_t{1} << low_bits) - 1;
  const uint64_t high_mask = (uint64_t{1} << (bits - low_bits)) - 1;
  do {
    uint64_t low = index & low_mask;
    uint64_t high = index >> low_bits;
    for (uint64_t round = 0; round < rounds; round += 2) {
      high ^= hash64(key, low * rounds + round) & high_mask;
      low ^= hash64(key, high * rounds + round + 1) & low_mask;
    }
    index = static_cast<int64_t>(high << low_bits | low);
  } while (index >= count);
  return index;
}

RowOrder::RowOrder(const OrderSpec& spec)
    : spec_(spec),
      run_rows_(run_rows_of(spec)),
      windows_(window_count(spec, run_rows_)),
      block_rows_(block_rows_of(run_rows_ / windows_, spec)) {}

int64_t RowOrder::row(int64_t step, int64_t slot, int64_t index) const {
  if (!spec_.shuffle) {
    const int64_t batch = spec_.is_endless ? step : step % spec_.steps_per_epoch();
    return (batch * spec_.slots + slot) * spec_.micro_batch + index;
  }
  const int64_t position = step * spec_.micro_batch + index;
  return rows_from(slot, source_of(slot, window_at(position), position)).begin;
}

Range RowOrder::window_at(int64_t position) const {
  const int64_t offset = position % run_rows_;
  const Range run{position - offset, position - offset + run_rows_};
  return share_of(run, windows_, checked_mul(offset, windows_) / run_rows_);
}

int64_t RowOrder::source_of(int64_t slot, Range window, int64_t position) const {
  const uint64_t epoch_key = key_for(Purpose::window, spec_.seed, window.begin / run_rows_);
  const uint64_t key = hash64(hash64(epoch_key, slot), window.begin % run_rows_);
  return window.begin + permute(key, window.size(), position - window.begin);
}

Range RowOrder::rows_from(int64_t slot, int64_t position) const {
  const int64_t epoch = position / run_rows_;
  const int64_t in_run = position % run_rows_;
  const auto rotation =
      static_cast<int64_t>(key_for(Purpose::rotation, spec_.seed, epoch) % spec_.rows);
  // Rotating the rows would move blocks off the chunks, so there the sequence of blocks is rotated.
  const bool follows_chunks = spec_.chunk_rows > 1;
  const int64_t in_epoch =
      (slot * run_rows_ + in_run + (follows_chunks ? rotation : 0)) % spec_.rows;
  const int64_t in_block = in_epoch % block_rows_;

  const int64_t full_blocks = spec_.rows / block_rows_;
  int64_t block = in_epoch / block_rows_;
  if (block < full_blocks) {
    block = permute(key_for(Purpose::blocks, spec_.seed, epoch), full_blocks, block);
  }
  const int64_t first =
      (block * block_rows_ + in_block + (follows_chunks ? 0 : rotation)) % spec_.rows;
  return {first,
          first + std::min({block_rows_ - in_block, run_rows_ - in_run, spec_.rows - first})};
}

}  // namespace convoy
