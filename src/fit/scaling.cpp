#include "convoy/fit/scaling.h"

#include <algorithm>

#include "convoy/base/units.h"

namespace convoy {

Scaling project_scaling(const Forecast& forecast, const Site& site) {
  const Layout& asked = forecast.request.layout;
  const int64_t room = asked.on_gpu ? site.node_gpus.value_or(0) : site.node_cores / asked.threads;
  Scaling scaling{project_ranks(forecast.fit.work, asked,
                                std::max(asked.ranks_per_node, static_cast<int>(room)), site.rates,
                                forecast.basis ? forecast.basis->timings.step_seconds : 0,
                                forecast.reading_seconds * asked.nodes)};
  std::erase_if(scaling.projections, [&](const Projection& one) {
    return site.max_nodes > 0 && one.layout.nodes > site.max_nodes;
  });
  for (const Projection& one : scaling.projections) {
    if (one.efficiency >= least_efficiency) scaling.advised_ranks = one.layout.ranks();
  }
  const auto is_wasteful = [&](const Projection& one) {
    return one.layout.ranks() > scaling.advised_ranks && one.layout.ranks() <= asked.ranks();
  };
  if (std::ranges::any_of(scaling.projections, is_wasteful)) {
    scaling.warning = fmt::format(
        "beyond {}, each rank is projected to work at under {} of a single rank's speed; ask for "
        "fewer ranks, "
        "or raise the batch",
        count_of(scaling.advised_ranks, "rank"), format_percent(least_efficiency));
  }
  return scaling;
}

}  // namespace convoy
