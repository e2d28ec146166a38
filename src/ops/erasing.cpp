#include "convoy/ops/erasing.h"

#include <algorithm>
#include <cmath>

#include "convoy/kernels/erasing.h"
#include "region_grid.h"
#include "sample_draws.h"

namespace convoy::ops {
namespace {

class Erase : public Op {
 public:
  explicit Erase(const Erasing& erasing) : erasing_(erasing) {}
  std::string name() const override { return "erase"; }

  Attributes attributes() const override {
    return {{"p", erasing_.probability},
            {"scale", bounds_of(erasing_.scale)},
            {"ratio", bounds_of(erasing_.ratio)},
            {"value", erasing_.value ? Tree(*erasing_.value) : Tree("random")}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const Shape size = volume_of(inputs[0]);
    if (size[2] == 1) {
      throw InputError(
          "erasing takes a rectangle out of an image, but the samples are {}; remove it, and use "
          "a dropout layer",
          format_sample(inputs[0]));
    }
    if (size[1] > 1 &&
        !some_rectangle_fits(static_cast<double>(size[1]), static_cast<double>(size[2]))) {
      throw InputError(
          "no rectangle with this scale and ratio fits inside images of {}; lower the scale, or "
          "widen the ratio",
          format_sample(inputs[0]));
    }
    return {inputs[0]};
  }

  OpTraits traits() const override { return {.overwrites = {0}}; }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    const kernels::RegionGrid grid = region_grid(x, choose_regions(at));
    at.map(kernels::EraseRegions{.grid = grid,
                                 .is_random = !erasing_.value,
                                 .value = static_cast<float>(erasing_.value.value_or(0)),
                                 .random = {erasing_.noise_key},
                                 .slot = at.input<kernels::SlotInfo>(1),
                                 .x = at.input(0),
                                 .y = at.output()},
           x.shape[0] * grid.lines(), grid.columns());
  }

 private:
  /// Each side is rounded, and must then be shorter than the image's.
  bool some_rectangle_fits(double height, double width) const {
    const double ratio =
        std::clamp((height - 0.5) / (width - 0.5), erasing_.ratio.low, erasing_.ratio.high);
    const double side = std::min(width - 0.5, (height - 0.5) / ratio);
    return side * side * ratio > erasing_.scale.low * height * width;
  }

  const kernels::Region* choose_regions(Lowering& at) const {
    const int64_t samples = at.input_type(0).shape[0];
    const Shape size = volume_of(at.input_type(0));
    const auto area = static_cast<double>(size[1] * size[2]);
    const kernels::ChooseErasures choose{
        .boxes = {.random = {erasing_.key},
                  .slot = at.input<kernels::SlotInfo>(1),
                  .stored = {static_cast<int32_t>(size[1]), static_cast<int32_t>(size[2])},
                  .spare = 1,
                  .area = uniform(area * erasing_.scale.low, area * erasing_.scale.high),
                  // A crop's ratio is the other way up.
                  .log_ratio =
                      uniform(-std::log(erasing_.ratio.low), -std::log(erasing_.ratio.high))},
        .probability = static_cast<float>(erasing_.probability),
        .depth = static_cast<int32_t>(size[0]),
        .regions = take_array<kernels::Region>(at, samples)};
    at.map(choose, 1, samples, 128);
    return choose.regions;
  }

  Erasing erasing_;
};

}  // namespace

OpPtr erase(const Erasing& erasing) {
  return std::make_shared<Erase>(erasing);
}

}  // namespace convoy::ops
