#include "convoy/kernels/batch_norm.h"

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/reduce.h"

namespace convoy::ops {
namespace {

/// Input 1 is the weight in all three ops.
const float* emit_scale(Lowering& at, const float* variance, float eps) {
  const int64_t channels = at.input_type(0).columns();
  float* scale = at.take_floats(channels);
  at.map(kernels::NormScale{at.input(1), variance, eps, scale}, 1, channels);
  return scale;
}

void emit_normalize(Lowering& at, const float* mean, const float* variance, float eps) {
  const TensorType& x = at.input_type(0);
  const float* scale = emit_scale(at, variance, eps);
  at.map(kernels::Normalize{at.input(0), mean, scale, at.input(2), at.output(), x.columns()},
         x.rows(), x.columns());
}

/// (x, weight, mean, variance, dy) -> dx, dweight, dbias.
class BatchNormGradient : public Op {
 public:
  explicit BatchNormGradient(float eps) : eps_(eps) {}
  std::string name() const override { return "batch_norm_gradient"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {inputs[0], inputs[1], inputs[1]};
  }

  void lower(Lowering& at) const override {
    const int64_t rows = at.input_type(0).rows();
    const int64_t channels = at.input_type(0).columns();
    const float* x = at.input(0);
    const float* mean = at.input(2);
    const float* variance = at.input(3);
    const float* dy = at.input(4);
    float* dbias = at.output(2);
    float* covariance = at.take_floats(channels);
    float* offset = at.take_floats(channels);
    float* slope = at.take_floats(channels);

    sum_terms(at, kernels::NormGradientTerms{x, mean, dy}, rows, channels, {dbias, covariance});
    at.map(kernels::NormGradientFactors{dbias, covariance, variance, eps_, static_cast<float>(rows),
                                        at.output(1), offset, slope},
           1, channels);
    const float* scale = emit_scale(at, variance, eps_);
    at.map(kernels::NormGradient{x, dy, mean, scale, offset, slope, at.output(0), channels}, rows,
           channels);
  }

 private:
  float eps_;
};

class BatchNorm : public Op {
 public:
  explicit BatchNorm(float eps) : eps_(eps) {}
  std::string name() const override { return "batch_norm"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    if (inputs[0].rows() < 2) {
      throw InputError("would see one value per channel, which has no variance; raise micro_batch");
    }
    return {inputs[0], inputs[1], inputs[1]};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    float* mean = at.output(1);
    float* variance = at.output(2);
    const float share = 1.0F / static_cast<float>(x.rows());
    sum_columns(at, at.input(0), x.rows(), x.columns(), {mean}, share);
    sum_terms(at, kernels::SquaredDeviations{at.input(0), mean}, x.rows(), x.columns(), {variance},
              share);
    emit_normalize(at, mean, variance, eps_);
  }

  void differentiate(Backward& backward) const override {
    const ValueIds gradients =
        backward.program().apply_all(std::make_shared<BatchNormGradient>(eps_),
                                     {backward.input(0), backward.input(1), backward.output(1),
                                      backward.output(2), backward.gradient()});
    for (size_t i = 0; i < gradients.size(); ++i) backward.give(i, gradients[i]);
  }

 private:
  float eps_;
};

class BatchNormWithStatistics : public Op {
 public:
  explicit BatchNormWithStatistics(float eps) : eps_(eps) {}
  std::string name() const override { return "batch_norm_with_statistics"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }
  void lower(Lowering& at) const override { emit_normalize(at, at.input(3), at.input(4), eps_); }

 private:
  float eps_;
};

}  // namespace

OpPtr batch_norm(float eps) {
  return std::make_shared<BatchNorm>(eps);
}

OpPtr batch_norm_with_statistics(float eps) {
  return std::make_shared<BatchNormWithStatistics>(eps);
}

}  // namespace convoy::ops
