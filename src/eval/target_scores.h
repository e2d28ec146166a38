// Scoring a regression. Each target, or each channel of a field, has `sums_per_target` doubles,
// which start as zeros. Missing targets do not count.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "convoy/base/tree.h"

namespace convoy {

constexpr int64_t sums_per_target = 5;

/// Takes in predictions and their targets, both [position, target] and in the targets' own units.
/// The size of `sums` tells the number of targets.
void add_target_sums(std::span<const float> values, std::span<const float> targets,
                     std::span<double> sums);

/// Makes `sums` cover what `more` covers as well. They hold a mean, so they must not be added up
/// element by element. The order of merges decides the last bits.
void merge_target_sums(std::span<const double> more, std::span<double> sums);

/// The names of what target_metrics() gives: "mae", "mse" and "r2".
std::vector<std::string> target_metric_names();

/// The errors are means over all known values. R² is the mean over the targets whose values
/// differ. A metric is NaN where it is undefined.
std::vector<double> target_metrics(std::span<const double> sums);

/// A list with a table for each target: its name, samples, mae, rmse and r2. `names` are those of
/// the dataset, and may be empty.
Tree describe_targets(std::span<const double> sums, const std::vector<std::string>& names);

/// What results call each of `count` targets: its name in the dataset, or else "value_0" and so on.
/// The results differ from each other and from "file", so they can be columns beside that one.
std::vector<std::string> shown_target_names(std::vector<std::string> names, int64_t count);

}  // namespace convoy
