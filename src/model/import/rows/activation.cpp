// The activations of torch.nn.
#include "convoy/base/error.h"
#include "pointwise.h"

namespace convoy::aten {
namespace {

Tensor exponential_linear(const Tensor& x, double alpha, double input_scale) {
  if (input_scale == 1) return map(ops::elu(static_cast<float>(alpha)), {x});
  return where(x > 0, x, map(ops::expm1(), {x * input_scale}) * alpha);
}

Tensor scaled_elu(const Tensor& x, const Call& c) {
  return scaled(exponential_linear(x, c.real("alpha", 1), c.real("input_scale", 1)),
                c.real("scale", 1));
}

Tensor parametric_relu(const Tensor& x, const Call& c) {
  Shape slopes(x.rank(), 1);
  if (x.rank() > 1) slopes[1] = -1;
  return map(ops::prelu(), {x, reshape(c.tensor("weight"), slopes)});
}

Tensor randomised_relu(const Tensor& x, const Call& c) {
  if (c.flag("training", false)) {
    throw InputError("random slopes are not supported; use LeakyReLU or PReLU");
  }
  const double slope = (c.real("lower", 1.0 / 8) + c.real("upper", 1.0 / 3)) / 2;
  return map(ops::leaky_relu(static_cast<float>(slope)), {x});
}

Tensor gated_linear(const Tensor& x, const Call& c) {
  const int64_t axis = c.integer("dim", -1);
  const int64_t half = x.size(axis) / 2;
  return slice(x, axis, {0, half}) * map(ops::sigmoid(), {slice(x, axis, {half, 2 * half})});
}

Tensor softplus_with_threshold(const Tensor& x, const Call& c) {
  // From here on, softplus(x) rounds to x.
  constexpr double linear_from = 20;
  const double beta = c.real("beta", 1);
  const double threshold = c.real("threshold", linear_from);
  const Tensor steep = scaled(x, beta);
  const Tensor y = scaled(softplus(steep), 1 / beta);
  return threshold < linear_from ? where(steep > threshold, x, y) : y;
}

Tensor softly_shrunk(const Tensor& x, const Call& c) {
  const float limit = float_argument(c, "lambd", 0.5);
  return x - map(ops::clamp(-limit, limit), {x});
}

}  // namespace

Rows activation_rows() {
  using T = const Tensor&;
  using C = const Call&;
  return {
      unary_row("relu", ops::relu()),
      unary_row("relu6", ops::hardtanh(0, 6)),
      unary_row("sigmoid", ops::sigmoid()),
      unary_row("tanh", ops::tanh()),
      unary_row("silu", ops::silu()),
      unary_row("mish", ops::mish()),
      unary_row("hardsigmoid", ops::hardsigmoid()),
      unary_row("hardswish", ops::hardswish()),
      pointwise("hardtanh",
                [](T x, C c) {
                  return map(ops::hardtanh(float_argument(c, "min_val", -1),
                                           float_argument(c, "max_val", 1)),
                             {x});
                }),
      pointwise("leaky_relu",
                [](T x, C c) {
                  return map(ops::leaky_relu(float_argument(c, "negative_slope", 0.01)), {x});
                }),
      pointwise(
          "gelu",
          [](T x, C c) { return map(ops::gelu(c.text("approximate", "none") == "tanh"), {x}); }),
      pointwise("elu", scaled_elu),
      pointwise(
          "selu",
          [](T x) { return exponential_linear(x, 1.6732632423543773, 1) * 1.0507009873554805; }),
      pointwise("celu",
                [](T x, C c) {
                  return exponential_linear(x, c.real("alpha", 1), 1 / c.real("alpha", 1));
                }),
      pointwise("prelu", parametric_relu),
      pointwise("rrelu", randomised_relu),
      pointwise("glu", gated_linear),
      pointwise("softplus", softplus_with_threshold),
      pointwise("log_sigmoid", [](T x) { return -softplus(-x); }),
      pointwise("softshrink", softly_shrunk),
      pointwise("hardshrink", [](T x, C c) { return where(abs(x) <= c.real("lambd", 0.5), 0, x); }),
      pointwise("threshold",
                [](T x, C c) { return where(x <= c.tensor("threshold"), c.tensor("value"), x); }),
  };
}

}  // namespace convoy::aten
