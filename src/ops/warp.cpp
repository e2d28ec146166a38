// Rotation and scaling, in one resampling.
#include "convoy/kernels/warp.h"

#include "convoy/base/error.h"
#include "sample_draws.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

kernels::WarpDraw warp_draw(const std::optional<Movement>& movement) {
  if (!movement) return {};
  const auto& [amount, probability, axes, key] = *movement;
  return {{key},
          static_cast<float>(probability),
          uniform(amount.low, amount.high),
          {axes[0], axes[1], axes[2]}};
}

class WarpOp : public Op {
 public:
  explicit WarpOp(const Warp& warp) : warp_(warp) {}
  std::string name() const override { return "warp"; }

  Attributes attributes() const override {
    Attributes all{{"linear", warp_.is_linear}};
    if (const std::optional<Movement>& rotation = warp_.rotation) {
      all.insert(all.end(), {{"degrees", bounds_of(rotation->amount)},
                             {"rotation_axes", letters_of(rotation->axes)},
                             {"rotation_p", rotation->probability}});
    }
    if (const std::optional<Movement>& scaling = warp_.scaling) {
      all.insert(all.end(), {{"factors", bounds_of(scaling->amount)},
                             {"scaling_axes", letters_of(scaling->axes)},
                             {"scaling_p", scaling->probability}});
    }
    return all;
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    require_spatial(inputs[0]);
    ensure(inputs[0].dtype == DType::f32, "images are warped as floats");
    return {inputs[0]};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    auto* warps = take_array<kernels::SampleWarp>(at, x.shape[0]);
    at.map(kernels::ChooseWarps{at.input<kernels::SlotInfo>(1), warp_draw(warp_.rotation),
                                warp_draw(warp_.scaling), warps},
           1, x.shape[0], 256);
    const Shape size = volume_of(x);
    at.map(kernels::WarpImages{.x = at.input(0),
                               .warps = warps,
                               .size = {size[0], size[1], size[2]},
                               .channels = x.columns(),
                               .is_linear = warp_.is_linear,
                               .outside = warp_.outside,
                               .y = at.output()},
           x.rows() / size[2], size[2], x.columns() * (warp_.is_linear ? 8 : 4));
  }

 private:
  Warp warp_;
};

}  // namespace

OpPtr warp(const Warp& warp) {
  return std::make_shared<WarpOp>(warp);
}

}  // namespace convoy::ops
