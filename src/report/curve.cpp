#include "curve.h"

#include <algorithm>

namespace convoy::report {

void Curve::Stretch::absorb(const Stretch& next) {
  last_step = next.last_step;
  records += next.records;
  finite += next.finite;
  if (next.finite == 0) return;
  mean = std::lerp(mean, next.mean, static_cast<double>(next.finite) / static_cast<double>(finite));
  low = std::min(low, next.low);
  high = std::max(high, next.high);
}

void Curve::add(int64_t step, double value) {
  const Stretch point = std::isfinite(value) ? Stretch{step, step, 1, 1, value, value, value}
                                             : Stretch{step, step, 1};
  if (!stretches_.empty() && stretches_.back().records < records_per_stretch_) {
    return stretches_.back().absorb(point);
  }
  if (stretches_.size() == most_stretches) {
    for (size_t i = 0; i < most_stretches / 2; ++i) {
      stretches_[i] = stretches_[2 * i];
      stretches_[i].absorb(stretches_[2 * i + 1]);
    }
    stretches_.resize(most_stretches / 2);
    records_per_stretch_ *= 2;
  }
  stretches_.push_back(point);
}

}  // namespace convoy::report
