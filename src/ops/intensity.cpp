// Noise and gamma, for images and volumes of any range.
#include "convoy/kernels/intensity.h"

#include "convoy/ops/reduce.h"
#include "sample_draws.h"

namespace convoy::ops {
namespace {

/// An op that draws one amount for each sample, and changes the sample in place.
class IntensityOp : public Op {
 public:
  explicit IntensityOp(const IntensityChange& change) : change_(change) {}
  Attributes attributes() const override {
    return {{"range", bounds_of(change_.amount)}, {"p", change_.probability}};
  }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }
  OpTraits traits() const override { return {.overwrites = {0}}; }

 protected:
  /// Where the interval lies on both sides of `neutral`, each side is as likely as the other.
  const float* choose_amounts(Lowering& at, double neutral) const {
    const auto [low, high] = change_.amount;
    const bool has_two_sides = low < neutral && neutral < high;
    const int64_t samples = at.input_type(0).shape[0];
    const kernels::ChooseAmounts choose{.random = {change_.key},
                                        .slot = at.input<kernels::SlotInfo>(1),
                                        .probability = static_cast<float>(change_.probability),
                                        .ranges = {uniform(low, has_two_sides ? neutral : high),
                                                   uniform(has_two_sides ? neutral : low, high)},
                                        .neutral = static_cast<float>(neutral),
                                        .amounts = at.take_floats(samples)};
    at.map(choose, 1, samples, 32);
    return choose.amounts;
  }

 private:
  IntensityChange change_;
};

class AddNoiseOp : public IntensityOp {
 public:
  AddNoiseOp(const IntensityChange& deviation, uint64_t values_key)
      : IntensityOp(deviation), values_key_(values_key) {}
  std::string name() const override { return "add_noise"; }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    const int64_t size = x.elements() / x.shape[0];
    at.map(kernels::AddNoise{.random = {values_key_},
                             .slot = at.input<kernels::SlotInfo>(1),
                             .deviations = choose_amounts(at, 0),
                             .sample_size = size,
                             .x = at.input(0),
                             .y = at.output()},
           x.shape[0], ceil_div(size, 4), 32);
  }

 private:
  uint64_t values_key_;
};

class GammaOp : public IntensityOp {
 public:
  using IntensityOp::IntensityOp;
  std::string name() const override { return "adjust_gamma"; }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    const kernels::ChannelPlanes planes{x.rows() / x.shape[0], x.columns()};
    const int64_t count = x.shape[0] * x.columns();
    const float* exponents = choose_amounts(at, 1);
    auto* ranges = take_array<kernels::UniformRange>(at, count);
    reduce(at, kernels::PlaneRanges{planes, at.input(0), ranges}, {count, planes.positions});
    at.map(kernels::AdjustGamma{planes, exponents, ranges, at.input(0), at.output()}, count,
           planes.positions, 4);
  }
};

}  // namespace

OpPtr add_noise(const IntensityChange& deviation, uint64_t values_key) {
  return std::make_shared<AddNoiseOp>(deviation, values_key);
}

OpPtr adjust_gamma(const IntensityChange& exponent) {
  return std::make_shared<GammaOp>(exponent);
}

}  // namespace convoy::ops
