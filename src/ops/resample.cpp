#include "convoy/kernels/resample.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/resample.h"
#include "convoy/ops/storage.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

class ResampleOp : public Op {
 public:
  explicit ResampleOp(size_t axis) : axis_(axis) {}
  std::string name() const override { return "resample"; }
  Attributes attributes() const override { return {{"axis", axis_}}; }
  OpTraits traits() const override { return {.half_inputs = {0}, .half_outputs = {0}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y = inputs[0];
    ensure(inputs[1].shape.size() == 3 && inputs[2].shape[0] == y.shape.at(axis_),
           "the tables suit the axis");
    y.shape[axis_] = inputs[1].shape[0];
    return {y};
  }

  void lower(Lowering& at) const override {
    const AxisView x(at.input_type(0), axis_);
    const Shape& table = at.input_type(1).shape;
    with_storage(at.output_type().dtype, [&]<class T>(T) {
      at.map(kernels::Resample<T>{at.input(1), table[1], x.extent, table[0], x.inner,
                                  at.input<T>(0), at.output<T>()},
             x.outer * table[0], x.inner, table[1]);
    });
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, resample(axis_), {backward.gradient(), backward.input(2), backward.input(1)});
  }

 private:
  size_t axis_;
};

}  // namespace

Taps transposed(const Taps& taps, int64_t inputs) {
  Taps readers(inputs);
  for (int64_t output = 0; output < std::ssize(taps); ++output) {
    for (const Tap& tap : taps[output]) readers.at(tap.position).push_back({output, tap.weight});
  }
  return readers;
}

TapTable::TapTable(const Taps& taps) : shape{std::ssize(taps), 1, 2} {
  constexpr int64_t most_values = int64_t{1} << 27;
  for (const auto& row : taps) shape[1] = std::max(shape[1], std::ssize(row));
  if (shape[0] > most_resampled_positions || element_count(shape) > most_values) {
    throw InputError("cannot resample {} positions with up to {} taps each; use a shorter axis",
                     shape[0], shape[1]);
  }
  for (const auto& row : taps) {
    const size_t end = values.size() + 2 * shape[1];
    for (const Tap& tap : row) {
      if (static_cast<float>(tap.weight) == 0) continue;
      values.insert(values.end(), {static_cast<double>(tap.position), tap.weight});
    }
    values.resize(end);
  }
}

OpPtr resample(size_t axis) {
  return std::make_shared<ResampleOp>(axis);
}

}  // namespace convoy::ops
