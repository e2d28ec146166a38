#include "conv_reference.h"

namespace convoy::selftest {
namespace {

/// The coordinates of the `index`th element of a row-major array.
Shape coordinates_of(int64_t index, const Shape& extents) {
  Shape coordinates(extents.size());
  for (size_t axis = extents.size(); axis-- > 0; index /= extents[axis]) {
    coordinates[axis] = index % extents[axis];
  }
  return coordinates;
}

/// One number for each of x, w and y.
using PerOperand = std::array<int64_t, 3>;

/// The places along one axis at which an input, a tap and an output meet, among those where the
/// operand `role` is at `place`.
std::vector<PerOperand> meetings_along(const WindowAxis& axis, size_t role, int64_t place) {
  std::vector<PerOperand> found;
  for (int64_t output = 0; output < axis.output; ++output) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t input = output * axis.stride + tap * axis.dilation - axis.padding;
      const PerOperand meeting{input, tap, output};
      if (input >= 0 && input < axis.input && meeting[role] == place) found.push_back(meeting);
    }
  }
  return found;
}

/// The same over all axes, as row-major positions within a sample or a filter. `element` has the
/// coordinates of an element of the operand `role`.
std::vector<PerOperand> meetings_of(const ConvShape& shape, size_t role, const Shape& element) {
  std::vector<PerOperand> outer{{0, 0, 0}};
  for (size_t i = 0; i < shape.axes.size(); ++i) {
    const WindowAxis& axis = shape.axes[i];
    const std::vector<PerOperand> along = meetings_along(axis, role, element[i + 1]);
    std::vector<PerOperand> inner;
    inner.reserve(outer.size() * along.size());
    for (const PerOperand& before : outer) {
      for (const PerOperand& here : along) {
        inner.push_back({before[0] * axis.input + here[0], before[1] * axis.kernel + here[1],
                         before[2] * axis.output + here[2]});
      }
    }
    outer = std::move(inner);
  }
  return outer;
}

/// Besides the positions, a pass sums over one more axis: input channels, output channels or
/// samples. This gives its length, and each factor's first element and stride along it.
struct SummedAxis {
  int64_t length;
  std::array<int64_t, 2> starts;
  std::array<int64_t, 2> strides;
};

SummedAxis summed_axis(ConvPass pass, const ConvShape& shape, const Shape& element) {
  const int64_t inputs = shape.in_channels / shape.groups;
  const int64_t outputs = shape.out_channels / shape.groups;
  const int64_t x_sample = shape.input_positions() * shape.in_channels;
  const int64_t y_sample = shape.output_positions() * shape.out_channels;
  const int64_t filter = shape.taps() * inputs;
  const int64_t outermost = element.front();
  const int64_t channel = element.back();
  if (pass == ConvPass::forward) {
    return {inputs, {outermost * x_sample + channel / outputs * inputs, channel * filter}, {1, 1}};
  }
  if (pass == ConvPass::data_gradient) {
    const int64_t first = channel / inputs * outputs;
    return {
        outputs, {first * filter + channel % inputs, outermost * y_sample + first}, {filter, 1}};
  }
  return {shape.batch, {outermost / outputs * inputs + channel, outermost}, {x_sample, y_sample}};
}

}  // namespace

ConvRoles roles_in(ConvPass pass) {
  if (pass == ConvPass::forward) return {0, 1, 2};
  return pass == ConvPass::data_gradient ? ConvRoles{1, 2, 0} : ConvRoles{0, 2, 1};
}

std::array<Shape, 3> operand_shapes(const ConvShape& shape) {
  return {shape.x(), shape.w(), shape.y()};
}

int64_t terms_per_element(ConvPass pass, const ConvShape& shape) {
  if (pass == ConvPass::weight_gradient) return shape.batch * shape.output_positions();
  const int64_t channels = pass == ConvPass::forward ? shape.in_channels : shape.out_channels;
  return shape.taps() * channels / shape.groups;
}

double conv_element(ConvPass pass, const ConvShape& shape, const std::array<Floats, 2>& periods,
                    int64_t first, int64_t index) {
  const ConvRoles roles = roles_in(pass);
  const std::array<Shape, 3> shapes = operand_shapes(shape);
  const Shape element = coordinates_of(index, shapes[roles[2]]);
  const SummedAxis axis = summed_axis(pass, shape, element);
  double sum = 0;
  for (const PerOperand& meeting : meetings_of(shape, roles[2], element)) {
    std::array<uint64_t, 2> at{};
    for (size_t i = 0; i < at.size(); ++i) {
      at[i] = first + axis.starts[i] + meeting[roles[i]] * shapes[roles[i]].back();
    }
    for (int64_t i = 0; i < axis.length; ++i, at[0] += axis.strides[0], at[1] += axis.strides[1]) {
      sum += double{periods[0][at[0] % period_lengths[0]]} * periods[1][at[1] % period_lengths[1]];
    }
  }
  return sum;
}

}  // namespace convoy::selftest
