// The steps of batch norm, for the ops that are made of them.
#pragma once

#include <optional>

#include "convoy/graph/backward.h"
#include "convoy/kernels/batch_norm.h"
#include "convoy/ops/reduce.h"

namespace convoy::ops {

/// The op's eps, if it is batch norm in training.
std::optional<float> batch_norm_eps(const Op& op);

// In a forward op, each norm has three inputs (x, weight, bias), and after y it has three outputs
// (mean, variance, scale). Most ops have only the norm 0.

/// y and the statistics of the first `norms` norms.
TensorTypes norm_output_types(const TensorTypes& inputs, size_t norms = 1);

/// Writes a norm's three outputs.
kernels::Affine emit_statistics(Lowering& at, float eps, size_t norm = 0);

/// What a gradient needs of a norm's forward op: x, mean, variance, scale and bias.
ValueIds saved_by_norm(const Backward& backward, size_t norm = 0);

/// The five values of saved_by_norm(), as a gradient op's inputs from `first` on.
struct SavedNorm {
  static constexpr size_t inputs = 5;

  const Lowering& at;
  float eps;
  size_t first = 0;

  const TensorType& type() const { return at.input_type(first); }
  kernels::Affine affine() const {
    return {at.input(first + 1), at.input(first + 3), at.input(first + 4)};
  }

  /// The op's outputs from `dweight` on are dweight and dbias.
  kernels::GradientFactors factors(size_t dweight, float* offset, float* slope) const;
};

/// (a saved norm, dy, perhaps more) -> dx, dweight, dbias.
class NormGradientOp : public Op {
 public:
  explicit NormGradientOp(float eps) : eps_(eps) {}

  TensorTypes output_types(const TensorTypes& inputs) const final {
    return {inputs[0], inputs[1], inputs[1]};
  }
  OpTraits traits() const override {
    return {.overwrites = {dy, 0},
            .half_inputs = {0, dy},
            .half_outputs = {0},
            .follows_first_input = true};
  }

 protected:
  static constexpr size_t dy = SavedNorm::inputs;

  SavedNorm saved(const Lowering& at) const { return {at, eps_}; }

  /// Emits the sums of the terms, of which there is one for each element of dy.
  template <class Terms>
  kernels::InputGradient emit_sums(Lowering& at, const Terms& terms) const {
    const TensorType& type = at.input_type(dy);
    float* offset = at.take_floats(type.columns());
    float* slope = at.take_floats(type.columns());
    reduce(at, kernels::NormGradientSums<Terms>{terms, saved(at).factors(1, offset, slope)},
           {1, type.rows(), type.columns()});
    return {offset, slope, saved(at).affine().scale};
  }

  /// Emits those sums, and then dx.
  template <class Terms>
  void emit_gradients(Lowering& at, const Terms& terms) const {
    const TensorType& x = at.input_type(0);
    at.map(kernels::NormGradient<Terms>{terms, emit_sums(at, terms),
                                        at.output<typename Terms::Stored>(), x.columns()},
           x.rows(), x.columns());
  }

 private:
  float eps_;
};

/// Appends a NormGradientOp, and gives its results. `more` follow dy.
void give_norm_gradients(Backward& backward, OpPtr op, const ValueIds& more = {});

}  // namespace convoy::ops
