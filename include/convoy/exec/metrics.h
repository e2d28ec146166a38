// From sums to the figures that people read.
#pragma once

#include <span>

#include "convoy/base/tree.h"
#include "convoy/exec/rank.h"

namespace convoy {

/// Returns `samples` and the mean of each shown metric, given each metric's sum over `rows` rows.
Tree means_of(const std::vector<Metric>& metrics, std::span<const double> sums, int64_t rows);

/// Returns the means from each phase's last run within `steps` steps. Any rank may call it alone.
Tree last_step_metrics(const Rank& rank, int64_t steps);

/// "loss 0.2513, accuracy 0.9141".
std::string format_metrics(const Tree& metrics);

/// A phase's metric, summed over the last batch that the phase took. It waits for that sum.
float last_sum_of(const Rank& rank, const Metric& metric);

}  // namespace convoy
