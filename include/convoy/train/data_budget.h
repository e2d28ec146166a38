// How a rank spends its data_memory. It decides what stays in RAM, never which rows are used.
#pragma once

#include "convoy/train/trainer.h"

namespace convoy {

/// The most that a rank holds of the data by default, unless its chunks call for more.
constexpr int64_t most_default_data_bytes = int64_t{1} << 30;

/// The largest rank's.
struct DataBudget {
  int64_t least_bytes = 0;     ///< For windows, prefetched batches and HDF5's buffers.
  int64_t decoding_bytes = 0;  ///< The part of those that is held only during a read.
  int64_t allowed_bytes = 0;   ///< data_memory or its default.
  int64_t cached_rows = 0;     ///< What the rest holds.
  int64_t cache_bytes = 0;
  CacheUse cache_use = CacheUse::first_rows;
};

DataBudget budget_for(const TrainingData& data, int ranks);

/// Whether the ranks together could not hold it. It is then read from disk each time.
bool exceeds_all_budgets(const Dataset& dataset, const DataBudget& budget, int ranks);

/// A rank's loader, within its budget. From now on the datasets drop from the page cache what they
/// will not find there again.
Loader start_loader(const Rank& rank, const TrainingData& data, Range steps);

/// Why the training file's chunks make reading slow, and the fix. Empty if they do not.
std::string slow_chunks_warning(const TrainingData& data, int ranks);

}  // namespace convoy
