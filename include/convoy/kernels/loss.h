// Softmax cross-entropy over logits[sample, class]. A negative label marks a padding row, which
// scores zero.
#pragma once

#include "convoy/kernels/math.h"

namespace convoy::kernels {

/// One sample per column.
struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  const float* logits;
  const int32_t* labels;
  int64_t classes;
  float* loss;
  float* log_total;  ///< log(sum(exp(logits))), for the gradient.
  float* correct;    ///< 1 where the first of the largest logits is the label's.
  float* counted;    ///< 1 except in padding.

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    const float* row = logits + sample * classes;
    int64_t best = 0;
    for (int64_t c = 1; c < classes; ++c) best = row[c] > row[best] ? c : best;
    float total = 0;
    for (int64_t c = 0; c < classes; ++c) total += exp(row[c] - row[best]);
    const float log_rest = logf(total);
    const int32_t label = labels[sample];
    log_total[sample] = row[best] + log_rest;
    loss[sample] = label < 0 ? 0.0F : (row[best] - row[label]) + log_rest;
    correct[sample] = best == label ? 1.0F : 0.0F;
    counted[sample] = label < 0 ? 0.0F : 1.0F;
  }
};

struct CrossEntropyGradient {
  static constexpr const char* name = "cross_entropy_gradient";
  const float* logits;
  const int32_t* labels;
  const float* log_total;
  const float* dloss;
  int64_t classes;
  float* dlogits;

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t c) const {
    const int64_t i = sample * classes + c;
    const V probability = exp(load<V>(logits + i) - log_total[sample]);
    const auto is_label = lane_numbers<V>() == static_cast<float>(labels[sample] - c);
    const float weight = labels[sample] < 0 ? 0.0F : dloss[sample];
    store(dlogits + i, select(is_label, probability - 1.0F, probability) * weight);
  }
};

using LossKernels = KernelList<CrossEntropy, CrossEntropyGradient>;

}  // namespace convoy::kernels
