#pragma once

#include <memory>
#include <span>

#include "convoy/data/dataset.h"
#include "convoy/data/order.h"

namespace convoy {

/// One slot's rows for one step.
struct MicroBatch {
  const std::byte* images = nullptr;
  const int32_t* labels = nullptr;
};

/// Reads the rows of some slots ahead of training, on a thread of its own. It reads no other rows,
/// and allocates only while it is constructed.
class Loader {
 public:
  /// Serves `slots` (which may be empty) for each of `steps`, counted from the start of the run.
  /// The dataset's first `cached_rows` stay in memory once they have been read.
  Loader(Dataset& dataset, const OrderSpec& order, Range slots, Range steps,
         int64_t cached_rows = 0);
  ~Loader();
  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&&) = delete;

  /// The next step's micro-batches, one per slot, valid until the next call. Rethrows read errors.
  std::span<const MicroBatch> next();

  /// The memory that a loader of `slot_count` slots holds, and what each cached row adds.
  static int64_t bytes_needed(const OrderSpec& order, int64_t slot_count);
  static int64_t bytes_per_cached_row(const OrderSpec& order);

 private:
  class Prefetcher;
  std::unique_ptr<Prefetcher> prefetcher_;
};

}  // namespace convoy
