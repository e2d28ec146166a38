// The steps of batch norm, for the ops that are made of them. In each of those ops, input 0 is x
// and input 1 is the weight.
#pragma once

#include <optional>

#include "convoy/ops/reduce.h"

namespace convoy::ops {

/// The op's eps, if it is batch norm in training.
std::optional<float> batch_norm_eps(const Op& op);

/// Writes the mean and the variance to outputs 1 and 2.
void emit_statistics(Lowering& at);

/// Returns weight / sqrt(variance + eps).
const float* emit_scale(Lowering& at, const float* variance, float eps);

/// What dx is made of, per channel, beside the scale.
struct GradientFactors {
  const float* offset;
  const float* slope;
};

/// Input 3 is the variance, and output 2 holds the sum of dy. Writes dweight to output 1.
GradientFactors emit_gradient_factors(Lowering& at, const float* covariance, float eps);

/// (x, weight, mean, variance, dy, perhaps more) -> dx, dweight, dbias.
class NormGradientOp : public Op {
 public:
  TensorTypes output_types(const TensorTypes& inputs) const final {
    return {inputs[0], inputs[1], inputs[1]};
  }
  OpTraits traits() const override {
    return {.overwrites = {4, 0},
            .narrow_inputs = {0, 4},
            .narrow_outputs = {0},
            .follows_first_input = true};
  }
};

/// The one for batch norm alone.
OpPtr batch_norm_gradient(float eps);

/// Appends an op with those outputs. Its inputs are x, weight, mean and variance, then `more`.
void give_norm_gradients(Backward& backward, OpPtr op, const ValueIds& more);

}  // namespace convoy::ops
