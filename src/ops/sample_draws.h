// What the ops of augmentation share. Each first draws its samples' choices into its workspace, and
// then applies them.
#pragma once

#include "convoy/kernels/random.h"
#include "convoy/ops/augment.h"
#include "workspace.h"

namespace convoy::ops {

inline kernels::UniformRange uniform(double low, double high) {
  return {static_cast<float>(low), static_cast<float>(high)};
}

/// For Op::attributes().
inline std::vector<double> bounds_of(const std::optional<Interval>& interval) {
  return interval ? std::vector{interval->low, interval->high} : std::vector<double>();
}

}  // namespace convoy::ops
