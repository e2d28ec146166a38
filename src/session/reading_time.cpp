#include "convoy/session/reading_time.h"

#include <algorithm>

#include "convoy/data/fingerprint.h"

namespace convoy {
namespace {

/// The first epoch reads every row, and later ones those that the cache does not hold.
double uncached_bytes_per_step(const TrainingData& data, const DataBudget& budget, int64_t steps) {
  const DatasetInfo& train = data.train->info();
  if (train.files.empty() || steps == 0) return 0;
  const double in_first_epoch =
      std::min(static_cast<double>(data.order.steps_per_epoch()) / static_cast<double>(steps), 1.0);
  const double cached = static_cast<double>(budget.cached_rows) / static_cast<double>(train.rows);
  return static_cast<double>(data.order.slots * data.order.micro_batch) *
         static_cast<double>(train.row_bytes()) * (1 - (1 - in_first_epoch) * cached);
}

/// A resumed run has the fingerprint of its training data already.
int64_t hashed_bytes(const Workload& workload, int64_t first_step) {
  const TrainingData& data = workload.data();
  const bool selects = !workload.job().train.select_by.empty();
  return (first_step == 0 ? fingerprinted_bytes(data.train->info()) : 0) +
         (selects ? fingerprinted_bytes(data.eval->info()) : 0);
}

}  // namespace

ReadingTime reading_time(const Workload& workload, const DataBudget& budget, int64_t first_step,
                         const Layout& layout, const Rates& rates) {
  const TrainingData& data = workload.data();
  const int64_t steps = workload.steps() - first_step;
  const double bandwidth = layout.nodes * rates.disk_bandwidth;
  ReadingTime time{.step = uncached_bytes_per_step(data, budget, steps) / bandwidth,
                   .staging = static_cast<double>(workload.staged_bytes()) / rates.disk_bandwidth};
  time.hashing = static_cast<double>(hashed_bytes(workload, first_step)) / rates.disk_bandwidth;
  for (const Dataset* held_out : {data.eval, data.test}) {
    if (held_out == nullptr || held_out->info().files.empty()) continue;
    if (!exceeds_all_budgets(*held_out, budget, layout.ranks())) continue;
    time.eval_sample = static_cast<double>(held_out->info().row_bytes()) / bandwidth;
  }
  return time;
}

}  // namespace convoy
