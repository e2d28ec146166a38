#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

/// Over the grid (sample, feature). A missing value is NaN, and becomes 0, which stands for the
/// mean.
struct NormaliseFeatures {
  static constexpr const char* name = "normalise_features";
  const float* x;
  const float* mean;
  const float* scale;
  int64_t features;
  float* y;

  CONVOY_KERNEL void run(int64_t sample, int64_t feature) const {
    const int64_t i = sample * features + feature;
    const float value = x[i];
    y[i] = value == value ? (value - mean[feature]) * scale[feature] : 0.0F;
  }
};

using FeatureKernels = KernelList<NormaliseFeatures>;

}  // namespace convoy::kernels
