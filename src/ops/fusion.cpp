// Replaces batch norm, ReLU and max pooling with one op. It took a fifth of a small convnet's step
// to run them apart.
#include <algorithm>

#include "batch_norm.h"
#include "convoy/graph/backward.h"
#include "convoy/kernels/activation.h"
#include "convoy/kernels/norm_relu_pool.h"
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
class NormReluPoolGradient : public Op {
 public:
  NormReluPoolGradient(float eps, const kernels::Tiles& tiles) : eps_(eps), tiles_(tiles) {}
  std::string name() const override { return "norm_relu_pool_gradient"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {inputs[0], inputs[1], inputs[1]};
  }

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
      at.map(kernels::NormReluPoolGradient<T>{tiles_, at.input<T>(0), at.input<T>(4),
                                              at.input<T>(5), at.input(2), factors.scale,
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
                        {backward.output(3), backward.output(4)});
  }

 private:
  float eps_;
  kernels::Tiles tiles_;
  TensorType y_;
};

/// Whether `reader` alone reads the result of `writer`.
bool feeds_only(const Node& writer, const Node& reader, const std::vector<int>& readers) {
  return reader.inputs == ValueIds{writer.outputs[0]} && readers[writer.outputs[0]] == 1;
}

}  // namespace

void fuse(Program& program) {
  std::vector<int> readers(program.values().size());
  for (const Node& node : program.nodes()) {
    for (const ValueId input : node.inputs) ++readers[input];
  }
  for (const ValueId result : program.results()) ++readers[result];
  for (int64_t first = 0; first + 2 < std::ssize(program.nodes()); ++first) {
    const Node* chain = &program.nodes()[first];
    const std::optional<float> eps = batch_norm_eps(*chain[0].op);
    const Window* window = max_pool_window(*chain[2].op);
    if (!eps || chain[1].op->name() != kernels::Relu<float>::name || window == nullptr ||
        !feeds_only(chain[0], chain[1], readers) || !feeds_only(chain[1], chain[2], readers)) {
      continue;
    }
    const auto tiles = tiles_of(*window, program.type(chain[0].inputs[0]));
    if (!tiles) continue;
    const ValueId y = chain[2].outputs[0];
    program.replace({first, first + 3},
                    std::make_shared<NormReluPool>(*eps, *tiles, program.type(y)),
                    {y, chain[0].outputs[1], chain[0].outputs[2]});
  }
}

}  // namespace convoy::ops
