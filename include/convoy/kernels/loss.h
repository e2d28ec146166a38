// Softmax cross-entropy over logits[row, class], with PyTorch's class weights and label smoothing.
// A negative label marks a padding row, which scores zero.
#pragma once

#include "convoy/kernels/math.h"

namespace convoy::kernels {

struct ClassTargets {
  const int32_t* labels;
  const float* weights;  ///< Per class. Null: 1.
  float smoothing;
  int64_t classes;

  CONVOY_KERNEL float weight_of(int64_t c) const { return weights != nullptr ? weights[c] : 1.0F; }
  /// What each class gets from smoothing, before its weight.
  CONVOY_KERNEL float share() const { return smoothing / static_cast<float>(classes); }

  /// The row's weighted targets, from class `c` on.
  template <class V>
  CONVOY_KERNEL V at(int64_t row, int64_t c) const {
    const V target = select(lane_numbers<V>() == static_cast<float>(labels[row] - c),
                            splat<V>(1 - smoothing), V{}) +
                     share();
    return weights != nullptr ? target * load<V>(weights + c) : target;
  }
};

/// One row per column.
struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  ClassTargets targets;
  const float* logits;
  float* loss;
  float* log_total;  ///< log(sum(exp(logits))), for the gradient.
  float* correct;    ///< 1 where the first of the largest logits is the label's.
  float* counted;    ///< 1 except in padding.
  float* weight;     ///< The label's.
  float* mass;       ///< What the weighted targets add up to, for the gradient.

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    const int64_t classes = targets.classes;
    const float* row = logits + i * classes;
    int64_t best = 0;
    for (int64_t c = 1; c < classes; ++c) best = row[c] > row[best] ? c : best;
    float total = 0;
    for (int64_t c = 0; c < classes; ++c) total += exp(row[c] - row[best]);
    const float log_rest = logf(total);
    const int32_t label = targets.labels[i];
    log_total[i] = row[best] + log_rest;
    correct[i] = best == label ? 1.0F : 0.0F;
    counted[i] = weight[i] = mass[i] = loss[i] = 0;
    if (label < 0) return;

    float all_weights = 0;
    float all_losses = 0;
    for (int64_t c = 0; targets.smoothing > 0 && c < classes; ++c) {
      all_weights += targets.weight_of(c);
      all_losses += targets.weight_of(c) * ((row[best] - row[c]) + log_rest);
    }
    const float own = (1 - targets.smoothing) * targets.weight_of(label);
    counted[i] = 1;
    weight[i] = targets.weight_of(label);
    mass[i] = own + targets.share() * all_weights;
    loss[i] = own * ((row[best] - row[label]) + log_rest) + targets.share() * all_losses;
  }
};

struct CrossEntropyGradient {
  static constexpr const char* name = "cross_entropy_gradient";
  ClassTargets targets;
  const float* logits;
  const float* log_total;
  const float* mass;
  const float* dloss;
  float* dlogits;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t i = row * targets.classes + c;
    const int32_t label = targets.labels[row];
    const V probability = exp(load<V>(logits + i) - log_total[row]);
    const V target = targets.at<V>(row, c);
    store(dlogits + i, (probability * mass[row] - target) * (label < 0 ? 0.0F : dloss[row]));
  }
};

using LossKernels = KernelList<CrossEntropy, CrossEntropyGradient>;

}  // namespace convoy::kernels
