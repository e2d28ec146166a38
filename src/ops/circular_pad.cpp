// Padding that wraps around, for periodic fields.
#include "convoy/kernels/circular_pad.h"

#include "convoy/base/error.h"
#include "convoy/ops/storage.h"
#include "gradient_op.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

class CircularPadOp : public Op {
 public:
  CircularPadOp(Shape before, Shape after) : before_(std::move(before)), after_(std::move(after)) {}
  std::string name() const override { return "circular_pad"; }
  Attributes attributes() const override { return {{"before", before_}, {"after", after_}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y = inputs[0];
    ensure(before_.size() + 2 == y.shape.size(), "each spatial axis has its padding");
    for (size_t i = 0; i < before_.size(); ++i) {
      if (const int64_t most = std::max(before_[i], after_[i]); most > y.shape[i + 1]) {
        throw InputError(
            "a circular padding of {} would wrap more than once around its input of {}; use less "
            "padding or a smaller kernel",
            most, format_sample(inputs[0]));
      }
      y.shape[i + 1] += before_[i] + after_[i];
    }
    require_few_positions(y);
    return {y};
  }

  OpTraits traits() const override { return {.half_inputs = {0}, .half_outputs = {0}}; }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    const kernels::CircularGeometry geometry = geometry_of(at.input_type(0));
    with_storage(y.dtype, [&]<class T>(T) {
      at.map(kernels::CircularPad<T>{geometry, at.input<T>(0), at.output<T>()}, y.rows(),
             y.columns());
    });
  }

  void differentiate(Backward& backward) const override {
    const TensorType x = backward.input_type(0);
    const auto emit = [x, geometry = geometry_of(x)](Lowering& at) {
      with_storage(at.output_type().dtype, [&]<class T>(T) {
        at.map(kernels::CircularPadGradient<T>{geometry, at.input<T>(0), at.output<T>()}, x.rows(),
               x.columns());
      });
    };
    backward.give(0, gradient_op("circular_pad_gradient", {x}, traits(), emit),
                  {backward.gradient()});
  }

 private:
  kernels::CircularGeometry geometry_of(const TensorType& x) const {
    kernels::CircularGeometry geometry{{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, x.columns()};
    for (size_t i = 0; i < before_.size(); ++i) {
      const size_t axis = 3 - before_.size() + i;
      const int64_t size = x.shape[i + 1];
      geometry.size[axis] = static_cast<uint32_t>(size);
      geometry.padded[axis] = static_cast<uint32_t>(before_[i] + size + after_[i]);
      geometry.shift[axis] = static_cast<uint32_t>((size - before_[i]) % size);
    }
    return geometry;
  }

  Shape before_;
  Shape after_;
};

}  // namespace

OpPtr circular_pad(const Shape& before, const Shape& after) {
  return std::make_shared<CircularPadOp>(before, after);
}

}  // namespace convoy::ops
