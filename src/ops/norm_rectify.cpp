// Batch norm, perhaps a shortcut, and a rectifier as one op.
#include "convoy/kernels/norm_rectify.h"

#include "batch_norm.h"
#include "convoy/graph/backward.h"
#include "fusion.h"

namespace convoy::ops {
namespace {

/// (x, weight, mean, variance, dy, bias) -> dx, dweight, dbias.
class NormRectifyGradient : public NormGradientOp {
 public:
  NormRectifyGradient(float eps, float slope) : eps_(eps), slope_(slope) {}
  std::string name() const override { return "norm_rectify_gradient"; }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    const kernels::RectifiedNorm norm{at.input(2), emit_scale(at, at.input(3), eps_), at.input(5),
                                      slope_};
    float* covariance = at.take_floats(x.columns());
    with_storage(x.dtype, [&]<class T>(T) {
      sum_terms(at, kernels::RectifiedNormTerms<T>{norm, at.input<T>(0), at.input<T>(4)}, x.rows(),
                x.columns(), {at.output(2), covariance});
      const GradientFactors factors = emit_gradient_factors(at, covariance, eps_);
      at.map(kernels::NormRectifyGradient<T>{norm, at.input<T>(0), at.input<T>(4), factors.offset,
                                             factors.slope, at.output<T>(), x.columns()},
             x.rows(), x.columns());
    });
  }

 private:
  float eps_;
  float slope_;
};

class NormRectify : public Op {
 public:
  NormRectify(float eps, float slope) : eps_(eps), slope_(slope) {}
  std::string name() const override { return "norm_rectify"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {inputs[0], inputs[1], inputs[1]};
  }

  OpTraits traits() const override {
    return {.overwrites = {0, 3},
            .narrow_inputs = {0, 3},
            .narrow_outputs = {0},
            .follows_first_input = true};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    emit_statistics(at);
    const kernels::RectifiedNorm norm{at.output(1), emit_scale(at, at.output(2), eps_), at.input(2),
                                      slope_};
    with_storage(x.dtype, [&]<class T>(T) {
      const T* shortcut = at.input_count() > 3 ? at.input<T>(3) : nullptr;
      at.map(kernels::NormRectify<T>{norm, at.input<T>(0), shortcut, at.output<T>(), x.columns()},
             x.rows(), x.columns());
    });
  }

  void differentiate(Backward& backward) const override {
    if (backward.input_count() == 3) {
      return give_norm_gradients(backward, std::make_shared<NormRectifyGradient>(eps_, slope_),
                                 {backward.gradient(), backward.input(2)});
    }
    // The shortcut needs this tensor anyway.
    const ValueId dsum = backward.program().apply(rectifier_gradient(slope_),
                                                  {backward.output(), backward.gradient()});
    give_norm_gradients(backward, batch_norm_gradient(eps_), {dsum});
    backward.give(3, dsum);
  }

 private:
  float eps_;
  float slope_;
};

}  // namespace

OpPtr norm_rectify(float eps, float slope) {
  return std::make_shared<NormRectify>(eps, slope);
}

}  // namespace convoy::ops
