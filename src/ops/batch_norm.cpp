#include "batch_norm.h"

#include "convoy/base/error.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/ops.h"

namespace convoy::ops {
namespace {

void emit_normalize(Lowering& at, const kernels::Affine& norm) {
  const TensorType& x = at.input_type(0);
  with_storage(x.dtype, [&]<class T>(T) {
    at.map(kernels::Normalize<T>{norm, at.input<T>(0), at.output<T>(), x.columns()}, x.rows(),
           x.columns());
  });
}

/// The scale of a norm whose variance is given. Input 1 is its weight.
const float* emit_scale(Lowering& at, const float* variance, float eps) {
  const int64_t channels = at.input_type(0).columns();
  float* scale = at.take_floats(channels);
  at.map(kernels::NormScale{at.input(1), eps, scale, variance}, 1, channels);
  return scale;
}

class BatchNorm : public Op {
 public:
  explicit BatchNorm(float eps) : eps_(eps) {}
  std::string name() const override { return "batch_norm"; }
  Attributes attributes() const override { return {{"eps", eps_}}; }
  float eps() const { return eps_; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    if (inputs[0].rows() < 2) {
      throw InputError(
          "a micro-batch gives it only one value per channel, which has no variance; raise "
          "micro_batch");
    }
    return norm_output_types(inputs);
  }

  OpTraits traits() const override {
    return {.overwrites = {0}, .half_inputs = {0}, .half_outputs = {0}, .bounds_output = true};
  }

  void lower(Lowering& at) const override { emit_normalize(at, emit_statistics(at, eps_)); }

  void differentiate(Backward& backward) const override {
    give_norm_gradients(backward, "batch_norm_gradient", [eps = eps_](Lowering& at) {
      const SavedNorm saved{at, eps};
      with_storage(saved.type().dtype, [&]<class T>(T) {
        saved.emit_gradients(
            kernels::NormTerms<T>{at.input<T>(0), saved.affine().mean, at.input<T>(SavedNorm::dy)});
      });
    });
  }

 private:
  float eps_;
};

/// (dy, weight, variance) -> dx.
OpPtr frozen_norm_gradient(const TensorType& x, float eps) {
  const auto lower = [=](Lowering& at) {
    float* zeros = at.take_floats(x.columns());
    at.map(kernels::Fill{0, zeros}, 1, x.columns());
    emit_normalize(at, {zeros, emit_scale(at, at.input(2), eps), zeros});
  };
  return gradient_op("frozen_batch_norm_gradient", {x},
                     {.overwrites = {0}, .half_inputs = {0}, .half_outputs = {0}}, lower);
}

class BatchNormWithStatistics : public Op {
 public:
  explicit BatchNormWithStatistics(float eps) : eps_(eps) {}
  std::string name() const override { return "batch_norm_with_statistics"; }
  Attributes attributes() const override { return {{"eps", eps_}}; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  OpTraits traits() const override {
    return {.overwrites = {0}, .half_inputs = {0}, .half_outputs = {0}, .bounds_output = true};
  }

  void lower(Lowering& at) const override {
    emit_normalize(at, {at.input(3), emit_scale(at, at.input(4), eps_), at.input(2)});
  }

  void differentiate(Backward& backward) const override {
    if (backward.wants(1)) backward.give(1, sum_rows(), {weight_terms(backward)});
    backward.give(2, sum_rows(), {backward.gradient()});
    backward.give(0, frozen_norm_gradient(backward.input_type(0), eps_),
                  {backward.gradient(), backward.input(1), backward.input(4)});
  }

 private:
  /// dy times the normalised x.
  ValueId weight_terms(Backward& backward) const {
    Program& program = backward.program();
    const Shape channels = backward.input_type(1).shape;
    const ValueId ones = program.apply(fill(channels, 1), {});
    const ValueId zeros = program.apply(fill(channels, 0), {});
    const ValueId normalised =
        program.apply(batch_norm_with_statistics(eps_),
                      {backward.input(0), ones, zeros, backward.input(3), backward.input(4)});
    return program.apply(multiply(), {backward.gradient(), normalised});
  }

  float eps_;
};

}  // namespace

std::optional<float> batch_norm_eps(const Op& op) {
  const auto* norm = dynamic_cast<const BatchNorm*>(&op);
  return norm != nullptr ? std::optional(norm->eps()) : std::nullopt;
}

ReducedShape sets_of(const TensorType& x, const TensorType& statistic) {
  return {statistic.rows(), x.rows() / statistic.rows(), x.columns()};
}

TensorTypes norm_output_types(const TensorTypes& inputs, size_t norms) {
  TensorTypes outputs(1 + 3 * norms, inputs[1]);
  outputs[0] = inputs[0];
  return outputs;
}

kernels::Affine emit_statistics(Lowering& at, float eps, size_t norm) {
  const size_t first = 3 * norm;
  const TensorType& x = at.input_type(first);
  float* mean = at.output(first + 1);
  float* scale = at.output(first + 3);
  with_storage(x.dtype, [&]<class T>(T) {
    reduce(at,
           kernels::NormStatistics<T>{at.input<T>(first), at.input(first + 1), eps, mean,
                                      at.output(first + 2), scale},
           sets_of(x, at.input_type(first + 1)), 2);
  });
  return {mean, scale, at.input(first + 2)};
}

ValueIds saved_by_norm(const Backward& backward, size_t norm) {
  const size_t first = 3 * norm;
  return {backward.input(first), backward.output(first + 1), backward.output(first + 2),
          backward.output(first + 3), backward.input(first + 2)};
}

kernels::GradientFactors SavedNorm::factors(size_t dweight, float* offset, float* slope) const {
  return {.variance = at.input(first + 2),
          .eps = eps,
          .rows = static_cast<float>(sets_of(type(), statistic()).length),
          .dweight = at.output(dweight),
          .dbias = at.output(dweight + 1),
          .offset = offset,
          .slope = slope};
}

void give_norm_gradients(Backward& backward, const char* name, Lower lower, const ValueIds& more) {
  OpTraits traits{.overwrites = {SavedNorm::dy, 0},
                  .half_inputs = {0, SavedNorm::dy},
                  .half_outputs = {0},
                  .follows_first_input = true};
  ValueIds inputs = saved_by_norm(backward);
  inputs.push_back(backward.gradient());
  for (const ValueId value : more) {
    traits.overwrites = {0};  // After pooling, dy is smaller than dx.
    traits.half_inputs.push_back(inputs.size());
    inputs.push_back(value);
  }
  const TensorTypes outputs{backward.input_type(0), backward.input_type(1), backward.input_type(1)};
  give_all(backward, gradient_op(name, outputs, traits, std::move(lower)), inputs);
}

OpPtr batch_norm(float eps) {
  return std::make_shared<BatchNorm>(eps);
}

OpPtr batch_norm_with_statistics(float eps) {
  return std::make_shared<BatchNormWithStatistics>(eps);
}

}  // namespace convoy::ops
