#include "convoy/data/loader.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "convoy/base/error.h"
#include "row_cache.h"
#include "shuffle_window.h"

namespace convoy {
namespace {

/// One or two batches in use, and the others ready or being filled.
constexpr int64_t ring_batches = 4;
constexpr int64_t bytes_per_field_list = 256;

using Block = ShuffleWindow::Block;

/// The rows that each slot can read ahead in the memory of `cached_rows`.
int64_t spare_rows_of(const OrderSpec& spec, int64_t slot_count, int64_t cached_rows) {
  const int64_t each = ShuffleWindow::bytes_per_spare_row(spec.row_bytes) + int64_t{sizeof(Block)};
  return cached_rows * RowCache::bytes_per_row(spec.row_bytes) / each / slot_count;
}

/// Fills batches with the rows of some slots, one step after another.
class BatchReader {
 public:
  BatchReader(Dataset& dataset, const OrderSpec& spec, Range slots, Range steps,
              int64_t cached_rows, CacheUse use)
      : sweeps_(spec.shuffle && use == CacheUse::sweeps),
        rows_(dataset, sweeps_ ? 0 : cached_rows),
        spec_(spec),
        order_(spec),
        slots_(slots),
        step_(steps.begin),
        block_(dataset.info().fields(), spec.shuffle ? order_.block_rows() : 0) {
    if (!spec.shuffle) return;
    const Range positions{checked_mul(steps.begin, spec.micro_batch),
                          checked_mul(steps.end, spec.micro_batch)};
    const int64_t spare_rows = sweeps_ ? spare_rows_of(spec, slots.size(), cached_rows) : 0;
    windows_.reserve(slots.size());
    for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
      windows_.emplace_back(rows_, order_, slot, positions, spare_rows, block_);
    }
    if (sweeps_) blocks_.reserve(slots.size() * (ShuffleWindow::cell_count(order_) + spare_rows));
  }

  /// Puts the next step's rows into `ring`, from the row `first` on.
  void fill(RowBuffer& ring, int64_t first) {
    if (sweeps_) {
      fill_by_sweeps(ring, first);
    } else if (spec_.shuffle) {
      fill_steadily(ring, first);
    } else {
      const int64_t row = order_.row(step_, slots_.begin, 0);
      rows_.read({row, row + slots_.size() * spec_.micro_batch}, ring, first);
    }
    ++step_;
  }

 private:
  /// A block is read as soon as it has room, so reading never comes in bursts.
  void fill_steadily(RowBuffer& ring, int64_t first) {
    for (int64_t row = 0; row < slots_.size() * spec_.micro_batch; ++row) {
      ShuffleWindow& window = windows_[row / spec_.micro_batch];
      while (const std::optional<Block> block = window.claim_block()) window.read(*block);
      window.take(ring, first + row);
    }
  }

  /// The slots take a row each in turn, so that all run out together, and one sweep serves them.
  void fill_by_sweeps(RowBuffer& ring, int64_t first) {
    for (int64_t index = 0; index < spec_.micro_batch; ++index) {
      if (std::ranges::any_of(windows_, &ShuffleWindow::needs_blocks)) sweep();
      for (int64_t slot = 0; slot < slots_.size(); ++slot) {
        windows_[slot].take(ring, first + slot * spec_.micro_batch + index);
      }
    }
  }

  /// Reads all blocks that have room, in the file's order.
  void sweep() {
    blocks_.clear();
    for (ShuffleWindow& window : windows_) {
      while (const std::optional<Block> block = window.claim_block()) add_by_chunks(*block);
    }
    std::ranges::sort(blocks_, {}, [](const Block& block) { return block.rows.begin; });
    for (const Block& block : blocks_) block.window->read(block);
  }

  /// Blocks of two epochs can be the same rows. Left whole, the second would go back a chunk.
  void add_by_chunks(Block block) {
    while (!block.rows.empty()) {
      const int64_t end =
          std::min(block.rows.end, round_up(block.rows.begin + 1, spec_.chunk_rows));
      blocks_.push_back({block.window, {block.rows.begin, end}, block.position});
      block.position += end - block.rows.begin;
      block.rows.begin = end;
    }
  }

  bool sweeps_;
  RowCache rows_;
  OrderSpec spec_;
  RowOrder order_;
  Range slots_;
  int64_t step_;
  RowBuffer block_;
  std::vector<ShuffleWindow> windows_;
  std::vector<Block> blocks_;  // of one sweep
};

}  // namespace

class Loader::Prefetcher {
 public:
  Prefetcher(Dataset& dataset, const OrderSpec& spec, Range slots, Range steps, int64_t cached_rows,
             std::byte* area, CacheUse use)
      : reader_(dataset, spec, slots, steps, cached_rows, use),
        micro_batch_(spec.micro_batch),
        total_(steps.size()),
        in_use_(area != nullptr ? 2 : 1),
        batch_rows_(slots.size() * spec.micro_batch),
        ring_(dataset.info().fields(), ring_batches * batch_rows_, area),
        current_(slots.size()) {
    thread_ = std::thread([this] { work(); });
  }

  ~Prefetcher() {
    change([this] { stopping_ = true; });
    thread_.join();
  }

  std::span<const MicroBatch> next() {
    ensure(taken_ < total_, "the loader is asked only for the steps it serves");
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return filled_ > taken_ || failure_; });
      if (filled_ == taken_) std::rethrow_exception(failure_);
    }
    const int64_t first = taken_ % ring_batches * batch_rows_;
    change([this] { ++taken_; });
    for (int64_t slot = 0; slot < std::ssize(current_); ++slot) {
      current_[slot] = {&ring_, first + slot * micro_batch_};
    }
    return current_;
  }

 private:
  template <class Update>
  void change(const Update& update) {
    {
      const std::lock_guard lock(mutex_);
      update();
    }
    changed_.notify_all();
  }

  /// False when the loader is being destroyed.
  bool wait_for_room() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return filled_ - taken_ < ring_batches - in_use_ || stopping_; });
    return !stopping_;
  }

  void work() {
    try {
      while (filled_ < total_ && wait_for_room()) {
        reader_.fill(ring_, filled_ % ring_batches * batch_rows_);
        change([this] { ++filled_; });
      }
    } catch (...) {
      change([this] { failure_ = std::current_exception(); });
    }
  }

  BatchReader reader_;
  int64_t micro_batch_;
  int64_t total_;
  int64_t in_use_;  // how many of the batches that were taken last
  int64_t batch_rows_;
  RowBuffer ring_;
  std::vector<MicroBatch> current_;

  // Each of these has one writing thread, which writes it under the mutex.
  int64_t filled_ = 0;
  int64_t taken_ = 0;
  bool stopping_ = false;
  std::exception_ptr failure_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
};

Loader::Loader(Dataset& dataset, const OrderSpec& order, Range slots, Range steps,
               int64_t cached_rows, std::byte* area, CacheUse use) {
  if (slots.empty() || steps.empty()) return;
  ensure(order.rows == dataset.info().rows && order.row_bytes == dataset.info().row_bytes(),
         "the order describes the dataset");
  ensure(slots.begin >= 0 && slots.end <= order.slots && steps.begin >= 0,
         "the loader's slots and steps exist");
  prefetcher_ = std::make_unique<Prefetcher>(dataset, order, slots, steps, cached_rows, area, use);
}

Loader::~Loader() = default;
Loader::Loader(Loader&& other) noexcept = default;

std::span<const MicroBatch> Loader::next() {
  return prefetcher_ ? prefetcher_->next() : std::span<const MicroBatch>();
}

int64_t Loader::bytes_needed(const OrderSpec& order, int64_t slot_count) {
  if (slot_count == 0) return 0;
  const int64_t ring_rows = checked_mul(ring_batches, checked_mul(slot_count, order.micro_batch));
  // The ring, the block, the cache and each window are buffers with a list of their fields.
  const int64_t lists = checked_mul(3 + slot_count, bytes_per_field_list);
  if (!order.shuffle) return checked_add(buffer_bytes(ring_rows, order.row_bytes), lists);
  const RowOrder rows(order);
  const int64_t blocks = order.chunk_rows > rows.block_rows() ? ShuffleWindow::cell_count(rows) : 0;
  const int64_t slot_bytes = checked_add(ShuffleWindow::bytes_needed(rows, order.row_bytes),
                                         checked_mul(blocks, sizeof(Block)));
  return checked_add(buffer_bytes(ring_rows + rows.block_rows(), order.row_bytes),
                     checked_add(checked_mul(slot_count, slot_bytes), lists));
}

int64_t Loader::sweeps_per_epoch(const OrderSpec& order, int64_t slot_count, int64_t cached_rows) {
  const int64_t window = RowOrder(order).largest_window();
  const int64_t windows = ceil_div(order.steps_per_epoch() * order.micro_batch, window);
  return ceil_div(windows, 1 + spare_rows_of(order, slot_count, cached_rows) / window);
}

int64_t Loader::area_bytes(const OrderSpec& order, int64_t slot_count) {
  return buffer_bytes(element_count({ring_batches, slot_count, order.micro_batch}),
                      order.row_bytes);
}

int64_t Loader::bytes_per_cached_row(const OrderSpec& order) {
  return RowCache::bytes_per_row(order.row_bytes);
}

}  // namespace convoy
