// Batch norm, ReLU and max pooling as one op.
#include <algorithm>

#include "batch_norm.h"
#include "convoy/kernels/norm_relu_pool.h"
#include "fusion.h"
#include "pool.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

/// Nothing unless small windows tile x.
std::optional<kernels::Tiles> tiles_of(const kernels::PoolGeometry& geometry, int64_t taps,
                                       const TensorType& x) {
  if (!tiles_input(geometry) || taps > kernels::Tiles::most_taps ||
      x.elements() / x.shape[0] > INT32_MAX) {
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

struct PoolWindows {
  Window window;
  kernels::PoolGeometry geometry;
  int64_t taps;
  std::optional<kernels::Tiles> tiles;
};

/// The gradient's commands. After dy it takes the winners and their deviations.
Lower unpooling(float eps, const PoolWindows& windows) {
  return [=](Lowering& at) {
    constexpr size_t dy = SavedNorm::dy;
    const SavedNorm saved{at, eps};
    const TensorType& x = saved.type();
    with_storage(x.dtype, [&]<class T>(T) {
      const kernels::WinnerTerms<T> terms{at.input<T>(dy + 1), at.input<T>(dy + 2),
                                          at.input<T>(dy)};
      const kernels::Unpooling<T> operands{at.input<T>(0), saved.affine().mean,    terms.winner,
                                           terms.dy,       saved.emit_sums(terms), at.output<T>()};
      if (windows.tiles) {
        at.map(kernels::TiledNormReluPoolGradient<T>{*windows.tiles, operands},
               at.input_type(dy).rows(), x.columns(), windows.taps);
      } else {
        at.map(kernels::NormReluPoolGradient<T>{windows.geometry, operands}, x.rows(), x.columns(),
               3);
      }
    });
  };
}

/// After the norm's outputs come the winners and their deviations.
class NormReluPool : public Op {
 public:
  NormReluPool(float eps, const PoolWindows& windows, TensorType y)
      : eps_(eps), windows_(windows), y_(std::move(y)) {}
  std::string name() const override { return "norm_relu_pool"; }
  Attributes attributes() const override {
    Attributes all = attributes_of(windows_.window);
    all.emplace_back("eps", eps_);
    return all;
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {y_, inputs[1], inputs[1], inputs[1], y_, y_};
  }

  OpTraits traits() const override { return {.half_inputs = {0}, .half_outputs = {0, 4, 5}}; }

  void lower(Lowering& at) const override {
    const kernels::Affine norm = emit_statistics(at, eps_);
    with_storage(at.input_type(0).dtype, [&]<class T>(T) {
      const T* x = at.input<T>(0);
      const kernels::Pooled<T> pooled{at.output<T>(0), at.output<T>(4), at.output<T>(5)};
      if (windows_.tiles) {
        at.map(kernels::TiledNormReluPool<T>{*windows_.tiles, norm, x, pooled}, y_.rows(),
               y_.columns(), windows_.taps);
      } else {
        at.map(kernels::NormReluPool<T>{windows_.geometry, norm, x, pooled}, y_.rows(),
               y_.columns(), windows_.taps);
      }
    });
  }

  void differentiate(Backward& backward) const override {
    give_norm_gradients(backward, "norm_relu_pool_gradient", unpooling(eps_, windows_),
                        {backward.output(4), backward.output(5)});
  }

 private:
  float eps_;
  PoolWindows windows_;
  TensorType y_;
};

}  // namespace

OpPtr norm_relu_pool(float eps, const Window& window, const TensorType& x) {
  TensorType y = max_pool(window)->output_types({x})[0];
  if (!may_be_half(window) || std::max(x.rows(), y.rows()) > most_pool_positions) return nullptr;
  const kernels::PoolGeometry geometry = geometry_of(window, x);
  const int64_t taps = element_count(window.kernel);
  return std::make_shared<NormReluPool>(
      eps, PoolWindows{window, geometry, taps, tiles_of(geometry, taps, x)}, std::move(y));
}

}  // namespace convoy::ops
