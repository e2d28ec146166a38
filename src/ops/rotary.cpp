#include "convoy/ops/rotary.h"

#include <cmath>
#include <numbers>

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/kernels/math.h"
#include "convoy/kernels/rotary.h"
#include "convoy/ops/storage.h"

namespace convoy::ops {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// base^exponent for an exponent in [0, 1), as a product of repeated square roots. IEEE 754 fixes
/// the bits of a root, but not those of pow().
double fractional_power(double base, double exponent) {
  double power = 1;
  while (exponent > 0) {
    base = std::sqrt(base);
    exponent *= 2;
    if (exponent < 1) continue;
    power *= base;
    exponent -= 1;
  }
  return power;
}

float stretch_frequency(float frequency, const RotaryScaling& scaling) {
  const auto factor = static_cast<float>(scaling.factor);
  const auto low = static_cast<float>(scaling.low_freq_factor);
  const auto high = static_cast<float>(scaling.high_freq_factor);
  const float wavelength = static_cast<float>(full_turn) / frequency;
  const float waves = static_cast<float>(scaling.original_length) / wavelength;
  if (waves > high) return frequency;
  if (waves < low) return frequency / factor;
  const float kept = (waves - low) / (high - low);
  return (1 - kept) * frequency / factor + kept * frequency;
}

/// In radians a position.
float rotary_frequency(const RotaryOptions& options, int64_t pair, int64_t head_size) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(head_size);
  const float frequency = 1 / static_cast<float>(fractional_power(options.base, exponent));
  return options.scaling ? stretch_frequency(frequency, *options.scaling) : frequency;
}

class Rotary : public Op {
 public:
  explicit Rotary(bool turns_back) : turns_back_(turns_back) {}
  std::string name() const override { return turns_back_ ? "rotary_gradient" : "rotary"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const TensorType& x = inputs[0];
    ensure(x.shape.size() == 4 && x.columns() % 2 == 0 && x.columns() == inputs[1].columns() &&
               x.shape[1] <= inputs[1].rows(),
           "a rotary table covers the heads and their positions");
    return {x};
  }

  OpTraits traits() const override {
    return {.overwrites = {0}, .half_inputs = {0}, .half_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    const int64_t pairs = x.columns() / 2;
    const int32_t* first_position = at.input_count() > 2 ? at.input<int32_t>(2) : nullptr;
    with_storage(x.dtype, [&]<class T>(T) {
      at.map(kernels::Rotate<T>{at.input<T>(0), at.input(1), first_position,
                                at.input_type(1).rows(), x.shape[1], x.shape[2], pairs,
                                turns_back_ ? -1.0F : 1.0F, at.output<T>()},
             x.rows(), pairs, 6);
    });
  }

  void differentiate(Backward& backward) const override {
    ValueIds inputs{backward.gradient(), backward.input(1)};
    if (backward.input_count() > 2) inputs.push_back(backward.input(2));
    backward.give(0, std::make_shared<Rotary>(!turns_back_), inputs);
  }

 private:
  bool turns_back_;
};

}  // namespace

void fill_rotary_table(const RotaryOptions& options, int64_t head_size, std::span<float> table) {
  const int64_t pairs = head_size / 2;
  std::vector<float> frequencies(pairs);
  for (int64_t i = 0; i < pairs; ++i) frequencies[i] = rotary_frequency(options, i, head_size);
  for (int64_t position = 0; position < std::ssize(table) / head_size; ++position) {
    for (int64_t i = 0; i < pairs; ++i) {
      const double angle = static_cast<float>(position) * frequencies[i];
      const double rest = angle - std::rint(angle / full_turn) * full_turn;
      const auto [sine, cosine] = kernels::sincos(static_cast<float>(rest));
      table[position * head_size + i] = cosine;
      table[position * head_size + pairs + i] = sine;
    }
  }
}

OpPtr rotary() {
  return std::make_shared<Rotary>(false);
}

}  // namespace convoy::ops
