#include "convoy/fit/scaling.h"

#include <algorithm>

#include "convoy/base/units.h"

namespace convoy {
namespace {

constexpr double least_efficiency = 0.7;

int most_ranks_per_node(const Layout& layout, const Site& site) {
  const int64_t room =
      layout.on_gpu ? site.node_gpus.value_or(0) : site.node_cores / layout.threads;
  return std::max(layout.ranks_per_node, static_cast<int>(room));
}

}  // namespace

Scaling::Scaling(const Forecast& forecast, const Site& site)
    : ranks_(forecast.request.layout.ranks()),
      batch_(static_cast<double>(forecast.fit.work.slots * forecast.fit.work.micro_batch)),
      projections_(project_ranks(forecast.fit.work, forecast.request.layout,
                                 most_ranks_per_node(forecast.request.layout, site), site.rates,
                                 forecast.basis ? forecast.basis->timings.step_seconds : 0,
                                 forecast.reading_seconds * forecast.request.layout.nodes)) {
  std::erase_if(projections_, [&](const Projection& one) {
    return site.max_nodes > 0 && one.layout.nodes > site.max_nodes;
  });
  for (const Projection& one : projections_) {
    if (one.efficiency >= least_efficiency) advised_ranks_ = one.layout.ranks();
  }
}

Tree Scaling::to_tree() const {
  Tree rows = Tree::list();
  for (const Projection& one : projections_) {
    rows.push(Tree::table({{"ranks", one.layout.ranks()},
                           {"nodes", one.layout.nodes},
                           {"samples_per_second", batch_ / one.step},
                           {"exchange_seconds", one.exchange},
                           {"efficiency", one.efficiency}}));
  }
  return Tree::table({{"projections", rows}, {"advised_ranks", advised_ranks_}});
}

std::string Scaling::format() const {
  if (projections_.size() < 2) return "";
  std::vector<std::vector<std::string>> rows{
      {"  ranks", "nodes", "samples/s", "exchanging", "efficiency", ""}};
  for (const Projection& one : projections_) {
    rows.push_back({fmt::to_string(one.layout.ranks()), fmt::to_string(one.layout.nodes),
                    format_fixed(batch_ / one.step, 0), format_percent(one.exchange / one.step),
                    format_percent(one.efficiency),
                    one.layout.ranks() == advised_ranks_ ? "advised" : ""});
  }
  return fmt::format(
      "\n"
      "Projected, not measured. More ranks are advised while each keeps {} of a single rank's "
      "speed:\n"
      "{}",
      format_percent(least_efficiency), format_table(rows, "rrrrrl"));
}

std::string Scaling::warning() const {
  const auto is_wasteful = [&](const Projection& one) {
    return one.layout.ranks() > advised_ranks_ && one.layout.ranks() <= ranks_;
  };
  if (std::ranges::none_of(projections_, is_wasteful)) return "";
  return fmt::format(
      "beyond {}, each is projected to work at under {} of a single rank's speed; ask for fewer, "
      "or raise the batch",
      count_of(advised_ranks_, "rank"), format_percent(least_efficiency));
}

}  // namespace convoy
