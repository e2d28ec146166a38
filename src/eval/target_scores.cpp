#include "target_scores.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <set>

#include "convoy/base/moments.h"
#include "scorers.h"

namespace convoy {
namespace {

/// One target's part of the sums.
struct TargetSums {
  RunningMoments truth;
  double absolute_errors = 0;
  double squared_errors = 0;

  void merge(const TargetSums& other) {
    truth.merge(other.truth);
    absolute_errors += other.absolute_errors;
    squared_errors += other.squared_errors;
  }

  double mae() const { return absolute_errors / truth.count; }
  double mse() const { return squared_errors / truth.count; }
  double r2() const { return truth.squares > 0 ? 1 - squared_errors / truth.squares : NAN; }
};

using PackedTargetSums = std::array<double, sums_per_target>;

int64_t count_targets(std::span<const double> sums) {
  return std::ssize(sums) / sums_per_target;
}

TargetSums sums_of_target(std::span<const double> sums, int64_t target) {
  PackedTargetSums packed{};
  std::ranges::copy(sums.subspan(target * sums_per_target, sums_per_target), packed.begin());
  return std::bit_cast<TargetSums>(packed);
}

void merge_into_target(std::span<double> sums, int64_t target, const TargetSums& more) {
  TargetSums both = sums_of_target(sums, target);
  both.merge(more);
  std::ranges::copy(std::bit_cast<PackedTargetSums>(both), &sums[target * sums_per_target]);
}

/// With few enough numbers to plot, a row keeps its predictions, and then its targets.
class TargetScorer : public Scorer {
 public:
  explicit TargetScorer(const TensorType& values) {
    names = target_metric_names();
    sum_count = sums_per_target * values.columns();
    constexpr int64_t most_plotted = 16;
    if (values.shape.size() == 2 && values.columns() <= most_plotted)
      kept_per_row = 2 * values.columns();
    scratch_bytes = kept_per_row * most_points * 2 * int64_t{sizeof(Tree)};
    flops_per_row =
        64 * static_cast<double>(values.elements()) / static_cast<double>(values.shape[0]);
  }

  void add(const InferenceSlot& slot, int64_t sample, std::span<double> sums,
           std::span<float> kept) const override {
    const std::span<const float> values = slot.output(output::values, sample);
    const std::span<const float> targets = slot.output(output::targets, sample);
    add_target_sums(values, targets, sums);
    if (!kept.empty()) std::ranges::copy(targets, std::ranges::copy(values, kept.begin()).out);
  }

  void merge(std::span<const double> more, std::span<double> sums) const override {
    merge_target_sums(more, sums);
  }

  std::vector<double> finish(std::span<const double> sums, std::span<const float> /*kept*/,
                             int64_t /*rows*/) const override {
    return target_metrics(sums);
  }

  void describe_values(std::span<const double> sums, std::span<const float> kept, int64_t rows,
                       const std::vector<std::string>& target_names, Tree& details) const override {
    details.set("targets", describe_targets(sums, target_names));
    if (kept_per_row == 0) return;
    Tree& points = details.set("points", Tree::list());
    for (int64_t target = 0; target < kept_per_row / 2; ++target) {
      points.push(points_of(target, kept, rows));
    }
  }

 private:
  static constexpr int64_t most_points = 200;

  /// Of evenly spaced rows, as far as the target is known in them.
  Tree points_of(int64_t target, std::span<const float> kept, int64_t rows) const {
    const int64_t count = std::min(rows, most_points);
    std::vector<float> truth;
    std::vector<float> predicted;
    for (int64_t i = 0; i < count; ++i) {
      const float* row = &kept[share_of({0, rows}, count, i).begin * kept_per_row];
      if (std::isnan(row[kept_per_row / 2 + target])) continue;
      predicted.push_back(row[target]);
      truth.push_back(row[kept_per_row / 2 + target]);
    }
    return Tree::table({{"true", Tree::list_of(truth)}, {"predicted", Tree::list_of(predicted)}});
  }
};

}  // namespace

void add_target_sums(std::span<const float> values, std::span<const float> targets,
                     std::span<double> sums) {
  const int64_t count = count_targets(sums);
  for (int64_t target = 0; target < count; ++target) {
    TargetSums own;
    for (int64_t i = target; i < std::ssize(targets); i += count) {
      if (std::isnan(targets[i])) continue;
      const double error = static_cast<double>(values[i]) - targets[i];
      own.merge({{1, targets[i], 0}, std::abs(error), error * error});
    }
    merge_into_target(sums, target, own);
  }
}

void merge_target_sums(std::span<const double> more, std::span<double> sums) {
  for (int64_t target = 0; target < count_targets(sums); ++target) {
    merge_into_target(sums, target, sums_of_target(more, target));
  }
}

std::vector<std::string> target_metric_names() {
  return {"mae", "mse", "r2"};
}

std::vector<double> target_metrics(std::span<const double> sums) {
  TargetSums all;
  RunningMoments r2;
  for (int64_t target = 0; target < count_targets(sums); ++target) {
    const TargetSums own = sums_of_target(sums, target);
    all.merge(own);
    if (own.truth.squares > 0) r2.add(own.r2());
  }
  return {all.mae(), all.mse(), r2.count > 0 ? r2.mean : NAN};
}

Tree describe_targets(std::span<const double> sums, const std::vector<std::string>& names) {
  Tree targets = Tree::list();
  for (const std::string& name : shown_target_names(names, count_targets(sums))) {
    const TargetSums own = sums_of_target(sums, std::ssize(targets.items()));
    targets.push(Tree::table({{"name", name},
                              {"samples", std::llround(own.truth.count)},
                              {"mae", own.mae()},
                              {"rmse", std::sqrt(own.mse())},
                              {"r2", own.r2()}}));
  }
  return targets;
}

std::vector<std::string> shown_target_names(std::vector<std::string> names, int64_t count) {
  if (std::ssize(names) != count) names.assign(count, "");
  std::set<std::string> taken{"file"};
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) names[i] = fmt::format("value_{}", i);
    while (!taken.insert(names[i]).second) names[i] += fmt::format("_{}", i);
  }
  return names;
}

void add_target_scorer(const Graph& graph, Scorers& scorers) {
  const TensorType* values = graph.eval.output_type(output::values);
  if (values != nullptr) scorers.push_back(std::make_unique<TargetScorer>(*values));
}

}  // namespace convoy
