// How status, train and eval print sweeps.
#pragma once

#include "convoy/cluster/status.h"

namespace convoy::cli {

/// A large sweep's tables are shortened, unless it `lists_all`.
std::string format_sweep(const SweepStatus& sweep, bool lists_all);

/// A table of each metric's mean and deviation over a sweep's `folds`. See spreads_of().
std::string format_spreads(const std::string& title, const Tree& spreads, int64_t folds);

}  // namespace convoy::cli
