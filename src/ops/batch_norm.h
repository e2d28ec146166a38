// The steps of batch norm, for the ops that are made of them.
#pragma once

#include <optional>

#include "convoy/kernels/batch_norm.h"
#include "convoy/ops/reduce.h"
#include "gradient_op.h"

namespace convoy::ops {

/// The op's eps, if it is batch norm in training.
std::optional<float> batch_norm_eps(const Op& op);

// In a forward op, each norm has three inputs (x, weight, bias), and after y it has three outputs
// (mean, variance, scale). Most ops have only the norm 0. The weight and the bias are [channel], or
// for instance norm [sample, channel], and the statistics have their shape.

/// How `x` is reduced to statistics of that type.
ReducedShape sets_of(const TensorType& x, const TensorType& statistic);

/// y and the statistics of the first `norms` norms.
TensorTypes norm_output_types(const TensorTypes& inputs, size_t norms = 1);

/// Writes a norm's three outputs.
kernels::Affine emit_statistics(Lowering& at, float eps, size_t norm = 0);

/// What a gradient needs of a norm's forward op: x, mean, variance, scale and bias.
ValueIds saved_by_norm(const Backward& backward, size_t norm = 0);

/// The five values of saved_by_norm(), as a gradient op's inputs from `first` on.
struct SavedNorm {
  static constexpr size_t inputs = 5;
  static constexpr size_t dy = inputs;  ///< The place of dy among the inputs, after a single norm.

  Lowering& at;
  float eps;
  size_t first = 0;

  const TensorType& type() const { return at.input_type(first); }
  const TensorType& statistic() const { return at.input_type(first + 1); }
  kernels::Affine affine() const {
    return {at.input(first + 1), at.input(first + 3), at.input(first + 4)};
  }

  /// The op's outputs from `dweight` on are dweight and dbias.
  kernels::GradientFactors factors(size_t dweight, float* offset, float* slope) const;

  /// Emits the sums of the terms, of which there is one for each element of dy.
  template <class Terms>
  kernels::InputGradient emit_sums(const Terms& terms) const {
    float* offset = at.take_floats(statistic().elements());
    float* slope = at.take_floats(statistic().elements());
    reduce(at, kernels::NormGradientSums<Terms>{terms, factors(1, offset, slope)},
           sets_of(at.input_type(dy), statistic()));
    return {offset, slope, affine().scale};
  }

  /// Emits those sums, and then dx.
  template <class Terms>
  void emit_gradients(const Terms& terms) const {
    const TensorType& x = at.input_type(0);
    at.map(kernels::NormGradient<Terms>{terms, emit_sums(terms),
                                        at.output<typename Terms::Stored>(), x.columns()},
           x.rows(), x.columns());
  }
};

/// Appends the op (a saved norm, dy, `more`...) -> dx, dweight, dbias, and gives its results.
/// `more` are the by-products of pooling, which are stored like dy.
void give_norm_gradients(Backward& backward, const char* name, Lower lower,
                         const ValueIds& more = {});

}  // namespace convoy::ops
