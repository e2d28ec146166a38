#include "convoy/exec/metrics.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/units.h"

namespace convoy {

Tree means_of(const std::vector<Metric>& metrics, std::span<const double> sums, int64_t rows) {
  const auto sum_named = [&](const std::string& name) {
    const auto found = std::ranges::find(metrics, name, &Metric::name);
    return found != metrics.end() ? sums[found - metrics.begin()] : static_cast<double>(rows);
  };
  Tree result = Tree::table({{"samples", std::llround(sum_named("samples"))}});
  for (size_t i = 0; i < metrics.size(); ++i) {
    const std::string& name = metrics[i].name;
    if (name == "samples" || std::ranges::count(metrics, name, &Metric::per) > 0) continue;
    // A batch in which nothing counts has lost nothing.
    const double divisor = sum_named(metrics[i].per);
    result.set(name, divisor > 0 ? sums[i] / divisor : sums[i]);
  }
  return result;
}

float last_sum_of(const Rank& rank, const Metric& metric) {
  const Range flat = rank.plan.flat.variables.at(rank.graph.find_variable(metric.name));
  float sum = 0;
  rank.engine.download(exchange_stream, &sum, rank.bytes(rank.plan.variables, flat.begin),
                       sizeof sum);
  return sum;
}

Tree last_step_metrics(const Rank& rank, int64_t steps) {
  const Graph& graph = rank.graph;
  std::vector<Metric> metrics;
  std::vector<double> sums;
  // The main network's phase is the last, and its metrics are shown first.
  for (auto phase = graph.phases.rbegin(); phase != graph.phases.rend(); ++phase) {
    if (steps < phase->every) continue;
    for (const Metric& metric : phase->metrics) {
      metrics.push_back(metric);
      sums.push_back(last_sum_of(rank, metric));
    }
  }
  return means_of(metrics, sums, graph.slots * graph.micro_batch);
}

std::string format_metrics(const Tree& metrics) {
  std::vector<std::string> parts;
  for (const std::string& name : metrics.keys()) {
    if (name == "samples" || name == "step") continue;
    const double value = metrics.real_or(name, NAN);
    parts.push_back(
        fmt::format("{} {}", name, std::isnan(value) ? "undefined" : format_metric(value)));
  }
  return join(parts);
}

}  // namespace convoy
