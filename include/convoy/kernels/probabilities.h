// From logits to probabilities and back, for averaging the predictions of several models.
#pragma once

#include "convoy/kernels/math.h"

namespace convoy::kernels {

/// Each index of a grid of one row takes the softmax of one position's classes.
struct Probabilities {
  static constexpr const char* name = "probabilities";
  const float* logits;
  float* probabilities;
  int64_t classes;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t position) const {
    const float* x = logits + position * classes;
    float* y = probabilities + position * classes;
    float largest = x[0];
    for (int64_t c = 1; c < classes; ++c) largest = larger(x[c], largest);
    float total = 0;
    for (int64_t c = 0; c < classes; ++c) {
      y[c] = exp(x[c] - largest);
      total += y[c];
    }
    for (int64_t c = 0; c < classes; ++c) y[c] /= total;
  }
};

/// A probability that has vanished counts as the smallest normal float. NaN stays NaN.
struct LogProbabilities {
  static constexpr const char* name = "log_probabilities";
  const float* x;
  float* y;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const { y[i] = log(larger(0x1p-126F, x[i])); }
};

using ProbabilitiesKernels = KernelList<Probabilities, LogProbabilities>;

}  // namespace convoy::kernels
