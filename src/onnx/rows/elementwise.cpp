// Functions that ONNX has as one op, which runtimes fuse into the convolution before it, and those
// that have no term.
#include <cmath>

#include "call.h"

namespace convoy::onnx {
namespace {

Tensor clip(const Tensor& x, float low, float high) {
  return map("Clip", {x, scalar(*x.draft, low), scalar(*x.draft, high)});
}

Tensor clamp_row(Call& call) {
  return clip(call.input(0), call.real("min", -INFINITY), call.real("max", INFINITY));
}

Tensor leaky_relu_row(Call& call) {
  return map("LeakyRelu", call.inputs(), {{"alpha", call.real("negative_slope")}});
}

Tensor log_probabilities_row(Call& call) {
  return map("Log", {clip(call.input(0), 0x1p-126F, INFINITY)});
}

Tensor hardsigmoid_row(Call& call) {
  return map("HardSigmoid", call.inputs(), {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
}

/// ONNX's broadcasts only the slopes.
Tensor prelu_row(Call& call) {
  const bool suits = call.input_count() == 2 && call.input(0).shape == call.output_shape();
  return suits ? map("PRelu", call.inputs()) : translate_formula(call);
}

Tensor unstandardise_row(Call& call) {
  const Tensor scaling = call.input(1);
  const auto row = [&](int64_t i) {
    return reshape(slice(scaling, 0, {i, i + 1}), {scaling.size(1)});
  };
  const Tensor scaled = call.input(0) * row(1);
  return scaled + row(0);
}

}  // namespace

Rows elementwise_rows() {
  return {{"relu", [](Call& call) { return map("Relu", call.inputs()); }},
          {"leaky_relu", leaky_relu_row},
          {"hardswish", [](Call& call) { return map("HardSwish", call.inputs()); }},
          {"clamp", clamp_row},
          {"fill",
           [](Call& call) { return full(call.draft, call.output_shape(), call.real("value")); }},
          {"log_probabilities", log_probabilities_row},
          {"hardsigmoid", hardsigmoid_row},
          {"hardtanh", clamp_row},
          {"prelu", prelu_row},
          {"unstandardise", unstandardise_row}};
}

}  // namespace convoy::onnx
