#include "batch_norm.h"

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/kernels/batch_norm.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/ops.h"

namespace convoy::ops {
namespace {

void emit_normalize(Lowering& at, const float* mean, const float* variance, const float* bias,
                    float eps) {
  const TensorType& x = at.input_type(0);
  const float* scale = emit_scale(at, variance, eps);
  with_storage(x.dtype, [&]<class T>(T) {
    at.map(kernels::Normalize<T>{at.input<T>(0), mean, scale, bias, at.output<T>(), x.columns()},
           x.rows(), x.columns());
  });
}

class BatchNormGradient : public NormGradientOp {
 public:
  explicit BatchNormGradient(float eps) : eps_(eps) {}
  std::string name() const override { return "batch_norm_gradient"; }

  void lower(Lowering& at) const override {
    const int64_t rows = at.input_type(0).rows();
    const int64_t channels = at.input_type(0).columns();
    const float* mean = at.input(2);
    float* covariance = at.take_floats(channels);
    with_storage(at.input_type(0).dtype, [&]<class T>(T) {
      const T* x = at.input<T>(0);
      const T* dy = at.input<T>(4);
      sum_terms(at, kernels::NormGradientTerms<T>{x, mean, dy}, rows, channels,
                {at.output(2), covariance});
      const GradientFactors factors = emit_gradient_factors(at, covariance, eps_);
      at.map(kernels::NormGradient<T>{x, dy, mean, emit_scale(at, at.input(3), eps_),
                                      factors.offset, factors.slope, at.output<T>(), channels},
             rows, channels);
    });
  }

 private:
  float eps_;
};

class BatchNorm : public Op {
 public:
  explicit BatchNorm(float eps) : eps_(eps) {}
  std::string name() const override { return "batch_norm"; }
  float eps() const { return eps_; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    if (inputs[0].rows() < 2) {
      throw InputError("would see one value per channel, which has no variance; raise micro_batch");
    }
    return {inputs[0], inputs[1], inputs[1]};
  }

  OpTraits traits() const override {
    return {.overwrites = {0}, .narrow_inputs = {0}, .narrow_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    emit_statistics(at);
    emit_normalize(at, at.output(1), at.output(2), at.input(2), eps_);
  }

  void differentiate(Backward& backward) const override {
    give_norm_gradients(backward, batch_norm_gradient(eps_), {backward.gradient()});
  }

 private:
  float eps_;
};

/// (dy, weight, variance) -> dx.
class FrozenNormGradient : public Op {
 public:
  explicit FrozenNormGradient(float eps) : eps_(eps) {}
  std::string name() const override { return "frozen_batch_norm_gradient"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  OpTraits traits() const override {
    return {.overwrites = {0}, .narrow_inputs = {0}, .narrow_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    const int64_t channels = at.input_type(0).columns();
    float* zeros = at.take_floats(channels);
    at.map(kernels::Fill{0, zeros}, 1, channels);
    emit_normalize(at, zeros, at.input(2), zeros, eps_);
  }

 private:
  float eps_;
};

class BatchNormWithStatistics : public Op {
 public:
  explicit BatchNormWithStatistics(float eps) : eps_(eps) {}
  std::string name() const override { return "batch_norm_with_statistics"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  OpTraits traits() const override {
    return {.overwrites = {0}, .narrow_inputs = {0}, .narrow_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    emit_normalize(at, at.input(3), at.input(4), at.input(2), eps_);
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, std::make_shared<FrozenNormGradient>(eps_),
                  {backward.gradient(), backward.input(1), backward.input(4)});
  }

 private:
  float eps_;
};

}  // namespace

std::optional<float> batch_norm_eps(const Op& op) {
  const auto* norm = dynamic_cast<const BatchNorm*>(&op);
  return norm != nullptr ? std::optional(norm->eps()) : std::nullopt;
}

void emit_statistics(Lowering& at) {
  const TensorType& x = at.input_type(0);
  float* mean = at.output(1);
  const float share = 1.0F / static_cast<float>(x.rows());
  with_storage(x.dtype, [&]<class T>(T) {
    sum_columns(at, at.input<T>(0), x.rows(), x.columns(), {mean}, share);
    sum_terms(at, kernels::SquaredDeviations<T>{at.input<T>(0), mean}, x.rows(), x.columns(),
              {at.output(2)}, share);
  });
}

const float* emit_scale(Lowering& at, const float* variance, float eps) {
  const int64_t channels = at.input_type(0).columns();
  float* scale = at.take_floats(channels);
  at.map(kernels::NormScale{at.input(1), variance, eps, scale}, 1, channels);
  return scale;
}

GradientFactors emit_gradient_factors(Lowering& at, const float* covariance, float eps) {
  const TensorType& x = at.input_type(0);
  const float* variance = at.input(3);
  float* offset = at.take_floats(x.columns());
  float* slope = at.take_floats(x.columns());
  at.map(kernels::NormGradientFactors{at.output(2), covariance, variance, eps,
                                      static_cast<float>(x.rows()), at.output(1), offset, slope},
         1, x.columns());
  return {offset, slope};
}

void give_norm_gradients(Backward& backward, OpPtr op, const ValueIds& more) {
  ValueIds inputs = more;
  inputs.insert(inputs.begin(),
                {backward.input(0), backward.input(1), backward.output(1), backward.output(2)});
  const ValueIds gradients = backward.program().apply_all(std::move(op), inputs);
  for (size_t i = 0; i < gradients.size(); ++i) backward.give(i, gradients[i]);
}

OpPtr batch_norm_gradient(float eps) {
  return std::make_shared<BatchNormGradient>(eps);
}

OpPtr batch_norm(float eps) {
  return std::make_shared<BatchNorm>(eps);
}

OpPtr batch_norm_with_statistics(float eps) {
  return std::make_shared<BatchNormWithStatistics>(eps);
}

}  // namespace convoy::ops
