#include "convoy/data/loader.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "batch_reader.h"
#include "convoy/base/error.h"
#include "convoy/data/read_ahead.h"
#include "shuffle_window.h"

namespace convoy {
namespace {

/// One or two batches in use, and the others ready or being filled.
constexpr int64_t ring_batches = 4;
constexpr int64_t bytes_per_field_list = 256;
constexpr int64_t bytes_per_pool = 1024;

/// The rows that the cache reads together. A chunk has to be decoded whole anyway. Larger reads
/// than its blocks delay a loader's first batch, but lose nothing if it serves all rows many times.
int64_t extent_rows_of(const Dataset& dataset, const OrderSpec& spec, Range slots, Range steps) {
  constexpr int64_t bytes_per_extent = 1 << 20;
  const int64_t chunk = dataset.info().chunk_rows;
  constexpr int64_t many_passes = 3;
  const int64_t passes =
      steps.size() * slots.size() / spec.slots / std::max<int64_t>(spec.steps_per_epoch(), 1);
  if (passes < many_passes || !spec.shuffle || dataset.concurrency() != Concurrency::across_reads) {
    return chunk;
  }
  // Readers that wait for another's extent would leave cores without rows to decode.
  if (dataset.info().is_compressed) return chunk;
  return std::max<int64_t>(bytes_per_extent / spec.row_bytes / chunk, 1) * chunk;
}

bool reads_by_sweeps(const OrderSpec& spec, CacheUse use) {
  return spec.shuffle && use == CacheUse::sweeps;
}

std::unique_ptr<BatchReader> batch_reader_for(const BatchSource& source, int64_t cached_rows,
                                              CacheUse use) {
  if (!source.order.shuffle) return read_batches_in_order(source);
  return read_shuffled_batches(
      source, reads_by_sweeps(source.order, use) ? std::optional(cached_rows) : std::nullopt);
}

}  // namespace

class Loader::Prefetcher {
 public:
  Prefetcher(Dataset& dataset, const OrderSpec& spec, Range slots, Range steps, int64_t cached_rows,
             std::byte* area, CacheUse use, ReadPoolSize readers)
      : rows_(dataset, reads_by_sweeps(spec, use) ? 0 : cached_rows,
              extent_rows_of(dataset, spec, slots, steps)),
        reader_(batch_reader_for({rows_, spec, slots, steps, readers}, cached_rows, use)),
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
      const Stopwatch watch;
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return filled_ > taken_ || failure_; });
      (taken_ == 0 ? first_wait_seconds_ : later_wait_seconds_) += watch.seconds();
      if (filled_ == taken_) std::rethrow_exception(failure_);
    }
    const int64_t first = taken_ % ring_batches * batch_rows_;
    change([this] { ++taken_; });
    for (int64_t slot = 0; slot < std::ssize(current_); ++slot) {
      current_[slot] = {&ring_, first + slot * micro_batch_};
    }
    return current_;
  }

  LoaderStatistics statistics() {
    const std::lock_guard lock(mutex_);
    return {fetched_rows_ * rows_.info().row_bytes(), fetching_seconds_, first_wait_seconds_,
            later_wait_seconds_, reader_->seconds()};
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
        const Stopwatch watch;
        reader_->fill(ring_, filled_ % ring_batches * batch_rows_);
        change([&] {
          ++filled_;
          const int64_t earlier = std::exchange(fetched_rows_, rows_.fetched_rows());
          if (earlier < fetched_rows_ || rows_.may_fetch()) fetching_seconds_ += watch.seconds();
        });
      }
    } catch (...) {
      change([this] { failure_ = std::current_exception(); });
    }
  }

  RowCache rows_;
  std::unique_ptr<BatchReader> reader_;
  int64_t micro_batch_;
  int64_t total_;
  int64_t in_use_;  // how many of the batches that were taken last
  int64_t batch_rows_;
  RowBuffer ring_;
  std::vector<MicroBatch> current_;

  // Each of these has one writing thread, which writes it under the mutex.
  int64_t filled_ = 0;
  int64_t taken_ = 0;
  int64_t fetched_rows_ = 0;
  double fetching_seconds_ = 0;
  double first_wait_seconds_ = 0;
  double later_wait_seconds_ = 0;
  bool stopping_ = false;
  std::exception_ptr failure_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
};

Loader::Loader(Dataset& dataset, const OrderSpec& order, Range slots, Range steps,
               int64_t cached_rows, std::byte* area, CacheUse use, ReadPoolSize readers) {
  if (slots.empty() || steps.empty()) return;
  ensure((order.is_endless || order.rows == dataset.info().rows) &&
             order.row_bytes == dataset.info().row_bytes(),
         "the order describes the dataset");
  ensure(slots.begin >= 0 && slots.end <= order.slots && steps.begin >= 0,
         "the loader's slots and steps exist");
  prefetcher_ =
      std::make_unique<Prefetcher>(dataset, order, slots, steps, cached_rows, area, use, readers);
}

Loader::~Loader() = default;
Loader::Loader(Loader&& other) noexcept = default;

std::span<const MicroBatch> Loader::next() {
  return prefetcher_ ? prefetcher_->next() : std::span<const MicroBatch>();
}

LoaderStatistics Loader::statistics() const {
  return prefetcher_ ? prefetcher_->statistics() : LoaderStatistics();
}

int64_t Loader::bytes_per_further_reader(const Dataset& dataset, const OrderSpec& order,
                                         int64_t slot_count) {
  const int64_t rows = rows_per_reader(dataset, order, slot_count);
  // The first reader's buffer grows from a block to the same size, which this covers too.
  const int64_t growth = order.shuffle && rows > 0 ? rows - RowOrder(order).block_rows() : 0;
  return bytes_per_reader(dataset.info(), buffer_bytes(rows + growth, order.row_bytes));
}

int64_t Loader::bytes_per_read(const Dataset& dataset, const OrderSpec& order, int64_t slot_count) {
  if (const ReadCost& cost = dataset.info().row_cost; cost.reads > 0) {
    return cost.fetched_bytes / cost.reads;
  }
  const int64_t rows = rows_per_reader(dataset, order, slot_count);
  if (rows > 0) return rows * order.row_bytes;
  const int64_t run = order.shuffle ? RowOrder(order).block_rows() : slot_count * order.micro_batch;
  const int64_t chunk = dataset.info().chunk_bytes;
  return order.chunk_rows > 1 && chunk > 0 ? chunk : run * order.row_bytes;
}

int64_t Loader::bytes_needed(const OrderSpec& order, int64_t slot_count) {
  if (slot_count == 0) return 0;
  const int64_t ring_rows = checked_mul(ring_batches, checked_mul(slot_count, order.micro_batch));
  // The ring, the block, the cache and each window are buffers with a list of their fields.
  const int64_t lists = checked_mul(3 + slot_count, bytes_per_field_list) + bytes_per_pool;
  if (!order.shuffle) return checked_add(buffer_bytes(ring_rows, order.row_bytes), lists);
  const RowOrder rows(order);
  const int64_t blocks = order.chunk_rows > rows.block_rows() ? ShuffleWindow::cell_count(rows) : 0;
  const int64_t slot_bytes = checked_add(ShuffleWindow::bytes_needed(rows, order.row_bytes),
                                         checked_mul(blocks, sizeof(ShuffleWindow::Block)));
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
