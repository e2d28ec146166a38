// Layer norm and RMSNorm.
#include "convoy/kernels/layer_norm.h"

#include "convoy/base/error.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/reduce.h"
#include "gradient_op.h"

namespace convoy::ops {
namespace {

/// What an element costs a norm that also writes its row, in elements handled.
constexpr int64_t row_norm_work = 2;

/// Calls work(X{}, Y{}) with the types that kernels know x and y as. x is the first input.
template <class Work>
void with_norm_storage(const Lowering& at, DType y_type, const Work& work) {
  with_storage(y_type, [&]<class Y>(Y y) {
    if (at.input_type(0).dtype == y_type) return work(y, y);
    ensure(at.input_type(0).dtype == DType::f32, "a norm's x is stored as its y is, or in fp32");
    work(float{}, y);
  });
}

// Both gradient ops take (x, mean, inverse deviation, dy) first.

template <class X>
kernels::NormedRows<X> saved_rows(const Lowering& at) {
  return {at.input<X>(0), at.input(1), at.input(2)};
}

/// (..., weight) -> dx.
OpPtr row_norm_gradient(const std::string& norm, const TensorType& x, bool subtracts_mean) {
  const auto lower = [=](Lowering& at) {
    with_norm_storage(at, at.input_type(3).dtype, [&]<class X, class Y>(X, Y) {
      const kernels::LayerNormGradient<X, Y> gradient{
          saved_rows<X>(at),        at.input(4),    at.input<Y>(3), at.take_floats(x.rows()),
          at.take_floats(x.rows()), at.output<X>(), x.columns(),    subtracts_mean};
      reduce(at, gradient, {x.rows(), x.columns()}, row_norm_work);
    });
  };
  return gradient_op(norm + "_gradient", {x},
                     {.overwrites = {3, 0},
                      .half_inputs = {0, 3},
                      .half_outputs = {0},
                      .follows_first_input = true,
                      .widens_inputs = {3}},
                     lower);
}

/// (...) -> dweight, and dbias if there is a bias.
OpPtr row_norm_affine_gradient(const std::string& norm, const TensorType& x, bool has_bias) {
  const auto lower = [=](Lowering& at) {
    with_norm_storage(at, at.input_type(3).dtype, [&]<class X, class Y>(X, Y) {
      const kernels::LayerNormAffineGradient<X, Y> sums{
          saved_rows<X>(at), at.input<Y>(3), at.output(), has_bias ? at.output(1) : nullptr};
      reduce(at, sums, {1, x.rows(), x.columns()});
    });
  };
  return gradient_op(
      norm + "_affine_gradient", TensorTypes(has_bias ? 2 : 1, TensorType{{x.columns()}}),
      {.half_inputs = {0, 3}, .follows_first_input = true, .widens_inputs = {3}}, lower);
}

/// (x, weight, optional bias) -> y, mean, inverse deviation.
class RowNorm : public Op {
 public:
  RowNorm(float eps, bool subtracts_mean) : eps_(eps), subtracts_mean_(subtracts_mean) {}
  std::string name() const override { return subtracts_mean_ ? "layer_norm" : "rms_norm"; }
  Attributes attributes() const override { return {{"eps", eps_}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const TensorType& x = inputs[0];
    ensure(x.columns() <= INT32_MAX, "a norm counts its channels in 32 bits");
    for (size_t i = 1; i < inputs.size(); ++i) {
      ensure(inputs[i].shape == Shape{x.columns()}, "a norm's parameters suit its channels");
    }
    const TensorType statistic{{x.rows(), 1}};
    return {x, statistic, statistic};
  }

  OpTraits traits() const override {
    return {.overwrites = {0},
            .half_inputs = {0},
            .half_outputs = {0},
            .rounds_output = true,
            .bounds_output = true};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    with_norm_storage(at, at.output_type().dtype, [&]<class X, class Y>(X, Y) {
      const kernels::LayerNorm<X, Y> norm{{at.input<X>(0), at.output(1), at.output(2)},
                                          at.input(1),
                                          at.optional_input(2),
                                          at.output<Y>(),
                                          x.columns(),
                                          eps_,
                                          subtracts_mean_};
      reduce(at, norm, {x.rows(), x.columns()}, row_norm_work);
    });
  }

  void differentiate(Backward& backward) const override {
    const TensorType x = backward.input_type(0);
    ValueIds saved{backward.input(0), backward.output(1), backward.output(2), backward.gradient()};
    // These come first, so that dx can take the place of dy.
    if (backward.wants(1) || backward.wants(2)) {
      const ValueIds sums = backward.program().apply_all(
          row_norm_affine_gradient(name(), x, backward.wants(2)), saved);
      for (size_t i = 0; i < sums.size(); ++i) backward.give(i + 1, sums[i]);
    }
    saved.push_back(backward.input(1));
    backward.give(0, row_norm_gradient(name(), x, subtracts_mean_), saved);
  }

 private:
  float eps_;
  bool subtracts_mean_;
};

}  // namespace

OpPtr layer_norm(float eps) {
  return std::make_shared<RowNorm>(eps, true);
}

OpPtr rms_norm(float eps) {
  return std::make_shared<RowNorm>(eps, false);
}

}  // namespace convoy::ops
