// Which way a metric is better. Only its name tells, since that is all that records hold.
#pragma once

#include <optional>
#include <string>

namespace convoy {

/// Whether less is better, going by the last word of the name that says so: "pde_residual" is a
/// cost, and "top5_accuracy" is none. Nothing where no word does.
std::optional<bool> is_cost(const std::string& metric);

}  // namespace convoy
