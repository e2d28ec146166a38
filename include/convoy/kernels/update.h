// How variables move once a step. The optimizers follow PyTorch's definitions.
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy::kernels {

/// What every optimizer starts from.
struct Parameters {
  float* weights;
  const float* gradients;
  const UpdateScalars* scalars;
  float weight_decay;  ///< The L2 kind, which joins the gradient after clipping.
  float lr_scale;

  CONVOY_KERNEL bool is_skipped() const { return scalars->is_skipped != 0; }

  template <class V>
  CONVOY_KERNEL V gradient(int64_t i) const {
    return load<V>(gradients + i) * scalars->gradient_scale + load<V>(weights + i) * weight_decay;
  }

  template <class V>
  CONVOY_KERNEL void descend(int64_t i, V direction) const {
    const V moved = load<V>(weights + i) - direction * (scalars->lr * lr_scale);
    const float limit = scalars->weight_limit;
    store(weights + i, limit > 0 ? clamp(moved, -limit, limit) : moved);
  }
};

struct Sgd {
  static constexpr const char* name = "sgd";
  Parameters parameters;
  float* velocity;  ///< Null without momentum.
  float momentum;
  float dampening;
  bool nesterov;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (parameters.is_skipped()) return;
    V direction = parameters.gradient<V>(i);
    if (velocity != nullptr) {
      const float share = parameters.scalars->is_first_step != 0 ? 1.0F : 1.0F - dampening;
      const V moved = load<V>(velocity + i) * momentum + direction * share;
      store(velocity + i, moved);
      direction = nesterov ? direction + moved * momentum : moved;
    }
    parameters.descend(i, direction);
  }
};

struct Adam {
  static constexpr const char* name = "adam";
  Parameters parameters;
  float* mean;
  float* mean_square;
  float one_minus_beta1;
  float one_minus_beta2;
  float eps;
  float decoupled_decay;  ///< AdamW's.

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (parameters.is_skipped()) return;
    const V gradient = parameters.gradient<V>(i);
    V first = load<V>(mean + i);
    V second = load<V>(mean_square + i);
    first += (gradient - first) * one_minus_beta1;
    second += (gradient * gradient - second) * one_minus_beta2;
    store(mean + i, first);
    store(mean_square + i, second);
    const UpdateScalars& step = *parameters.scalars;
    const V spread = square_root(second) / step.second_correction + eps;
    parameters.descend(i, first / (spread * step.first_correction) +
                              load<V>(parameters.weights + i) * decoupled_decay);
  }
};

struct RmsProp {
  static constexpr const char* name = "rmsprop";
  Parameters parameters;
  float* mean_square;
  float* mean;      ///< Null unless centred.
  float* velocity;  ///< Null without momentum.
  float one_minus_alpha;
  float eps;
  float momentum;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (parameters.is_skipped()) return;
    const V gradient = parameters.gradient<V>(i);
    V second = load<V>(mean_square + i);
    second += (gradient * gradient - second) * one_minus_alpha;
    store(mean_square + i, second);
    if (mean != nullptr) {
      V first = load<V>(mean + i);
      first += (gradient - first) * one_minus_alpha;
      store(mean + i, first);
      second -= first * first;
    }
    V direction = gradient / (square_root(second) + eps);
    if (velocity != nullptr) {
      direction += load<V>(velocity + i) * momentum;
      store(velocity + i, direction);
    }
    parameters.descend(i, direction);
  }
};

/// value = keep * value + take * total. With keep = 0 the old value is not read.
struct Blend {
  static constexpr const char* name = "blend";
  float* value;
  const float* total;
  float keep;
  float take;
  const UpdateScalars* scalars;  ///< Null for what moves in a skipped step too.

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (scalars != nullptr && scalars->is_skipped != 0) return;
    const V kept = keep == 0 ? V{} : load<V>(value + i) * keep;
    store(value + i, kept + load<V>(total + i) * take);
  }
};

/// An exponential moving average, which starts as a copy.
struct Average {
  static constexpr const char* name = "average";
  float* average;
  const float* value;
  const UpdateScalars* scalars;
  float take;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (scalars->is_skipped != 0) return;
    const V old = load<V>(average + i);
    const V now = load<V>(value + i);
    store(average + i, scalars->is_first_step != 0 ? now : old + (now - old) * take);
  }
};

/// Divides the gradient scale, or sets it to 0 for a batch that weighs nothing. One index.
struct DivideGradients {
  static constexpr const char* name = "divide_gradients";
  const float* divisor;
  UpdateScalars* scalars;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t /*column*/) const {
    scalars->gradient_scale = *divisor > 0 ? scalars->gradient_scale / *divisor : 0;
  }
};

using UpdateKernels = KernelList<Sgd, Adam, RmsProp, Blend, Average, DivideGradients>;

}  // namespace convoy::kernels
