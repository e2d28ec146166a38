// Ops that are a fixed linear map along one axis. Their gradient is the transposed map.
#include "convoy/kernels/axis_mix.h"

#include <functional>

#include "convoy/base/error.h"
#include "convoy/ops/ops.h"
#include "gradient_op.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

/// A map from [outer, inputs, inner] to [outer, outputs, inner].
struct AxisMap {
  TensorType x;
  TensorType y;
  int64_t inputs;
  int64_t outputs;
  int64_t inner;
  bool is_local;  ///< An output reads only its neighbours.
  std::function<MapCommand(float* matrix)> write_matrix;
};

void emit_mix(Lowering& at, const AxisMap& map, bool transposed) {
  float* matrix = at.take_floats(checked_mul(map.outputs, map.inputs));
  at.emit(map.write_matrix(matrix));
  const int64_t from = transposed ? map.outputs : map.inputs;
  const int64_t to = transposed ? map.inputs : map.outputs;
  const int64_t reach = map.is_local ? ceil_div(3 * from, 2 * to) + 1 : from;
  at.map(kernels::MixAxis{matrix, transposed ? 1 : map.inputs, transposed ? map.inputs : 1, from,
                          to, reach, map.inner, at.input(0), at.output()},
         at.output_type().elements() / map.inner, map.inner, std::min(from, 2 * reach));
}

class AxisMix : public Op {
 public:
  using MapFor = std::function<AxisMap(const TensorType& x)>;

  AxisMix(std::string name, Attributes attributes, MapFor map_for)
      : name_(std::move(name)), attributes_(std::move(attributes)), map_for_(std::move(map_for)) {}
  std::string name() const override { return name_; }
  Attributes attributes() const override { return attributes_; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {map_for_(inputs[0]).y};
  }

  void lower(Lowering& at) const override { emit_mix(at, map_for_(at.input_type(0)), false); }

  void differentiate(Backward& backward) const override {
    const AxisMap map = map_for_(backward.input_type(0));
    const auto emit = [map](Lowering& at) { emit_mix(at, map, true); };
    backward.give(0, gradient_op(name_ + "_gradient", {map.x}, {}, emit), {backward.gradient()});
  }

 private:
  std::string name_;
  Attributes attributes_;
  MapFor map_for_;
};

/// `kernel` has the members inputs, outputs and matrix, which this fills in.
template <class Kernel>
AxisMap resizing_map(const TensorType& x, size_t axis, int64_t extent, bool is_local,
                     Kernel kernel) {
  require_spatial(x);
  const AxisView view(x, axis);
  TensorType y = x;
  y.shape[axis] = extent;
  kernel.inputs = view.extent;
  kernel.outputs = extent;
  const auto write_matrix = [=](float* matrix) mutable {
    kernel.matrix = matrix;
    return map_command(kernel, extent, view.extent, is_local ? 4 : 8 * extent);
  };
  return {x, y, view.extent, extent, view.inner, is_local, write_matrix};
}

}  // namespace

OpPtr interpolate(size_t axis, int64_t extent, bool linear) {
  const Attributes shown{{"axis", axis}, {"linear", linear}};
  return std::make_shared<AxisMix>("interpolate", shown, [=](const TensorType& x) {
    return resizing_map(x, axis, extent, true, kernels::InterpolationMatrix{.linear = linear});
  });
}

OpPtr low_pass(size_t axis, int64_t extent) {
  return std::make_shared<AxisMix>(
      "low_pass", Attributes{{"axis", axis}}, [=](const TensorType& x) {
        ensure(extent <= x.shape.at(axis), "a low pass keeps no more frequencies than there are");
        return resizing_map(x, axis, extent, false, kernels::LowPassMatrix{});
      });
}

OpPtr filter_of_spectrum(bool imaginary) {
  const Attributes shown{{"imaginary", imaginary}};
  return std::make_shared<AxisMix>("filter_of_spectrum", shown, [=](const TensorType& spectrum) {
    require_spatial(spectrum);
    const int64_t taps = spectrum.rows() / spectrum.shape[0];
    kernels::FourierMatrix kernel{{1, 1, 1}, imaginary, nullptr};
    std::copy_backward(spectrum.shape.begin() + 1, spectrum.shape.end() - 1, kernel.extent + 3);
    const auto write_matrix = [=](float* matrix) mutable {
      kernel.matrix = matrix;
      return map_command(kernel, taps, taps, 32);
    };
    return AxisMap{spectrum, spectrum, taps, taps, spectrum.columns(), false, write_matrix};
  });
}

}  // namespace convoy::ops
