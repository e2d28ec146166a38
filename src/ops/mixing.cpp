#include "convoy/ops/mixing.h"

#include "convoy/kernels/mixing.h"
#include "region_grid.h"
#include "workspace.h"

namespace convoy::ops {
namespace {

/// Mixes the node's first input into its first output.
void emit_mix(Lowering& at, const kernels::RegionGrid& grid, const float* blends) {
  const int64_t samples = at.input_type(0).shape[0];
  at.map(kernels::MixSamples{grid, samples, blends, at.input(0), at.output()},
         samples * grid.lines(), grid.columns(), 2);
}

class MixImages : public Op {
 public:
  explicit MixImages(const Mixing& mixing) : key_(mixing.key) {
    for (const bool cuts : {false, true}) {
      const std::optional<MixMethod>& method = cuts ? mixing.cutmix : mixing.mixup;
      if (!method) continue;
      methods_.push_back(
          {static_cast<float>(method->alpha), static_cast<float>(method->probability), cuts});
    }
    ensure(!methods_.empty(), "there is a way to mix");
  }

  std::string name() const override { return "mix_images"; }

  Attributes attributes() const override {
    Attributes attributes;
    for (const kernels::MixMethod& method : methods_) {
      attributes.emplace_back(method.cuts ? "cutmix_alpha" : "mixup_alpha", method.alpha);
      attributes.emplace_back(method.cuts ? "cutmix_p" : "mixup_p", method.probability);
    }
    return attributes;
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const TensorType shares{{inputs[0].shape[0], 1}};
    return {inputs[0], shares, shares, inputs[1]};
  }

  void lower(Lowering& at) const override {
    const int64_t samples = at.input_type(0).shape[0];
    auto* regions = take_array<kernels::Region>(at, samples);
    const kernels::RegionGrid grid = region_grid(at.input_type(0), regions);
    const auto extent = [&](int axis) { return static_cast<int32_t>(grid.size[axis]); };
    const kernels::ChooseMixes choose{.random = {key_},
                                      .slot = at.input<kernels::SlotInfo>(2),
                                      .methods = {methods_.front(), methods_.back()},
                                      .samples = samples,
                                      .size = {extent(0), extent(1), extent(2)},
                                      .labels = at.input<int32_t>(1),
                                      .regions = regions,
                                      .blends = at.take_floats(samples),
                                      .own_shares = at.output(MixOutput::own_share),
                                      .other_shares = at.output(MixOutput::other_share),
                                      .other_labels = at.output<int32_t>(MixOutput::other_labels)};
    at.map(choose, 1, samples, 128);
    emit_mix(at, grid, choose.blends);
  }

 private:
  std::vector<kernels::MixMethod> methods_;
  uint64_t key_;
};

class MixTargets : public Op {
 public:
  std::string name() const override { return "mix_targets"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].dtype == DType::f32 && inputs[1].elements() == inputs[0].shape[0],
           "each sample has float targets and a share");
    return {inputs[0]};
  }

  void lower(Lowering& at) const override {
    const TensorType& targets = at.input_type(0);
    emit_mix(at, {{1, 1, 1}, targets.elements() / targets.shape[0], nullptr}, at.input(1));
  }
};

}  // namespace

OpPtr mix_images(const Mixing& mixing) {
  return std::make_shared<MixImages>(mixing);
}

bool is_image_mix(const Op& op) {
  return dynamic_cast<const MixImages*>(&op) != nullptr;
}

OpPtr mix_targets() {
  return std::make_shared<MixTargets>();
}

}  // namespace convoy::ops
