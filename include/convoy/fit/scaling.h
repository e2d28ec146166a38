// What plan says about other numbers of ranks.
#pragma once

#include "convoy/fit/forecast.h"

namespace convoy {

class Scaling {
 public:
  Scaling(const Forecast& forecast, const Site& site);

  Tree to_tree() const;
  /// Empty for a job of one slot.
  std::string format() const;
  /// Empty unless the request would waste much of its ranks' time.
  std::string warning() const;

 private:
  int ranks_;
  double batch_;
  std::vector<Projection> projections_;
  int advised_ranks_ = 1;
};

}  // namespace convoy
