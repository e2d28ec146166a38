// How long a job's data takes to read and to stage.
#pragma once

#include "convoy/session/workload.h"
#include "convoy/train/data_budget.h"

namespace convoy {

/// In seconds, at a disk's rate for each node.
struct ReadingTime {
  double step = 0;         ///< For the rows of an average step that are not in the ranks' caches.
  double eval_sample = 0;  ///< 0 where the held-out data is small enough to stay in the page cache.
  double staging = 0;      ///< At the start of each job.
  double hashing = 0;      ///< For the fingerprints, which the first rank takes before it trains.
};

/// For the steps after `first_step`, with nothing cached yet.
ReadingTime reading_time(const Workload& workload, const DataBudget& budget, int64_t first_step,
                         const Layout& layout, const Rates& rates);

}  // namespace convoy
