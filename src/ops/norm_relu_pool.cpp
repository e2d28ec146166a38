// Batch norm, ReLU and max pooling as one op.
#include <algorithm>

#include "batch_norm.h"
#include "convoy/graph/backward.h"
#include "convoy/kernels/norm_relu_pool.h"
#include "fusion.h"
#include "pool.h"

namespace convoy::ops {
namespace {

std::optional<kernels::Tiles> tiles_of(const Window& window, const TensorType& x) {
  const kernels::PoolGeometry geometry = geometry_of(window, x);
  const int64_t taps = element_count(window.kernel);
  if (!tiles_input(geometry) || taps > kernels::Tiles::most_taps ||
      std::max(x.elements() / x.shape[0], x.rows()) > INT32_MAX) {
    return std::nullopt;
  }
  const auto& [depth, height, width] = geometry.axis;
  const auto size = [](int32_t extent) { return static_cast<uint32_t>(extent); };
  kernels::Tiles tiles{.across = size(width.output),
                       .down = size(height.output),
                       .kernel = {size(depth.kernel), size(height.kernel), size(width.kernel)},
                       .channels = static_cast<int32_t>(x.columns()),
                       .taps = static_cast<int32_t>(taps)};
  for (int32_t tap = 0; tap < taps; ++tap) {
    const int32_t line = tap / width.kernel;
    const int32_t input_line = line / height.kernel * height.input + line % height.kernel;
    tiles.offsets[tap] = (input_line * width.input + tap % width.kernel) * tiles.channels;
  }
  return tiles;
}

/// (x, weight, mean, variance, dy, winner, deviation) -> dx, dweight, dbias.
class NormReluPoolGradient : public NormGradientOp {
 public:
  NormReluPoolGradient(float eps, const kernels::Tiles& tiles) : eps_(eps), tiles_(tiles) {}
  std::string name() const override { return "norm_relu_pool_gradient"; }

  OpTraits traits() const override {
    return {.overwrites = {0}, .narrow_inputs = {0, 4, 5, 6}, .narrow_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    const TensorType& y = at.input_type(4);
    float* covariance = at.take_floats(y.columns());
    with_storage(y.dtype, [&]<class T>(T) {
      sum_terms(at, kernels::WinnerTerms<T>{at.input<T>(5), at.input<T>(6), at.input<T>(4)},
                y.rows(), y.columns(), {at.output(2), covariance});
      const GradientFactors factors = emit_gradient_factors(at, covariance, eps_);
      at.map(
          kernels::NormReluPoolGradient<T>{tiles_, at.input<T>(0), at.input<T>(4), at.input<T>(5),
                                           at.input(2), emit_scale(at, at.input(3), eps_),
                                           factors.offset, factors.slope, at.output<T>()},
          y.rows(), y.columns(), tiles_.taps);
    });
  }

 private:
  float eps_;
  kernels::Tiles tiles_;
};

/// (x, weight, bias) -> y, mean, variance, winner, deviation.
class NormReluPool : public Op {
 public:
  NormReluPool(float eps, const kernels::Tiles& tiles, TensorType y)
      : eps_(eps), tiles_(tiles), y_(std::move(y)) {}
  std::string name() const override { return "norm_relu_pool"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {y_, inputs[1], inputs[1], y_, y_};
  }

  OpTraits traits() const override { return {.narrow_inputs = {0}, .narrow_outputs = {0, 3, 4}}; }

  void lower(Lowering& at) const override {
    emit_statistics(at);
    const float* scale = emit_scale(at, at.output(2), eps_);
    with_storage(at.input_type(0).dtype, [&]<class T>(T) {
      at.map(kernels::NormReluPool<T>{tiles_, at.input<T>(0), at.output(1), scale, at.input(2),
                                      at.output<T>(0), at.output<T>(3), at.output<T>(4)},
             y_.rows(), y_.columns(), tiles_.taps);
    });
  }

  void differentiate(Backward& backward) const override {
    give_norm_gradients(backward, std::make_shared<NormReluPoolGradient>(eps_, tiles_),
                        {backward.gradient(), backward.output(3), backward.output(4)});
  }

 private:
  float eps_;
  kernels::Tiles tiles_;
  TensorType y_;
};

}  // namespace

OpPtr norm_relu_pool(float eps, const Window& window, const TensorType& x) {
  const auto tiles = tiles_of(window, x);
  if (!tiles) return nullptr;
  return std::make_shared<NormReluPool>(eps, *tiles, max_pool(window)->output_types({x})[0]);
}

}  // namespace convoy::ops
