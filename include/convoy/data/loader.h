#pragma once

#include <memory>
#include <span>

#include "convoy/data/dataset.h"
#include "convoy/data/order.h"

namespace convoy {

/// The rows of one micro-batch, which lie in `buffer` from the row `first` on.
struct MicroBatch {
  const RowBuffer* buffer = nullptr;
  int64_t first = 0;
};

/// What a loader does with the memory of its cached rows.
enum class CacheUse {
  /// Keeps the dataset's first rows once they have been read.
  first_rows,
  /// Reads as far ahead as that memory and the windows allow, in one sweep through the file. A
  /// chunk that holds many shuffled blocks is then decoded once a sweep, and not once a block.
  sweeps
};

/// Reads one rank's micro-batches ahead of training, on a thread of its own. A *slot* is the place
/// of a micro-batch in the batch. It reads no other rows, and allocates only in its constructor.
class Loader {
 public:
  /// Serves `slots` (which may be empty) for each of `steps`, counted from the start of the run.
  /// It takes the memory of `cached_rows` as well, for that `use`.
  ///
  /// With an `area` of area_bytes(), the batches lie there, and a batch stays valid for one more
  /// call of next(). A device can then fetch them from there while the next step is enqueued.
  Loader(Dataset& dataset, const OrderSpec& order, Range slots, Range steps,
         int64_t cached_rows = 0, std::byte* area = nullptr, CacheUse use = CacheUse::first_rows);
  ~Loader();
  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&&) = delete;

  /// The next step's micro-batches, one per slot, valid until the next call. Rethrows read errors.
  std::span<const MicroBatch> next();

  /// The memory that a loader of `slot_count` slots holds, and what each cached row adds.
  static int64_t bytes_needed(const OrderSpec& order, int64_t slot_count);
  static int64_t bytes_per_cached_row(const OrderSpec& order);
  /// How many sweeps a loader with CacheUse::sweeps makes in an epoch, rounded up.
  static int64_t sweeps_per_epoch(const OrderSpec& order, int64_t slot_count, int64_t cached_rows);
  /// The part of bytes_needed() that an area takes over.
  static int64_t area_bytes(const OrderSpec& order, int64_t slot_count);

 private:
  class Prefetcher;
  std::unique_ptr<Prefetcher> prefetcher_;
};

}  // namespace convoy
