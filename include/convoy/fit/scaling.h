// How fast a job would train on other numbers of ranks.
#pragma once

#include "convoy/fit/forecast.h"

namespace convoy {

/// More ranks are advised while each keeps this share of a single rank's speed.
constexpr double least_efficiency = 0.7;

struct Scaling {
  std::vector<Projection> projections;  ///< One for each number of ranks that the site allows.
  int advised_ranks = 1;
  std::string warning;  ///< Empty unless the request would waste much of its ranks' time.
};

Scaling project_scaling(const Forecast& forecast, const Site& site);

}  // namespace convoy
