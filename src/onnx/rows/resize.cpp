// Ops that are a fixed linear map along one axis. The kernels that give the engines its matrix also
// give it here.
#include <cmath>

#include "call.h"
#include "convoy/kernels/axis_mix.h"

namespace convoy::onnx {
namespace {

template <class Kernel>
std::vector<float> matrix_by(Kernel kernel, int64_t outputs, int64_t inputs) {
  std::vector<float> matrix(checked_mul(outputs, inputs));
  kernel.matrix = matrix.data();
  for (int64_t i = 0; i < std::ssize(matrix); ++i) kernel.run(i / inputs, i % inputs);
  return matrix;
}

/// A program enlarges one axis at a time, and this joins those steps into one Resize.
Tensor enlarge(const Tensor& x, int64_t axis, int64_t factor, bool is_linear) {
  Draft& draft = *x.draft;
  const Order order = channels_first(x.rank());
  const Attributes attributes{
      {"mode", is_linear ? "linear" : "nearest"},
      {"coordinate_transformation_mode", is_linear ? "half_pixel" : "asymmetric"},
      {"nearest_mode", "floor"}};
  std::string source = x.in(order);
  std::vector<float> scales(x.rank(), 1);
  const std::optional<size_t> place = draft.place_of(source);
  const Node* earlier = place ? &draft.model.graph.nodes[*place] : nullptr;
  if (earlier != nullptr && earlier->op == "Resize" && earlier->attributes == attributes &&
      draft.floats_in(earlier->inputs[2]).value()[axis + 1] == 1) {
    source = earlier->inputs[0];
    scales = draft.floats_in(earlier->inputs[2]).value();
  }
  scales[axis + 1] = static_cast<float>(factor);
  Shape shape = x.shape;
  shape[axis] *= factor;
  const Names inputs{source, "", floats(draft, {std::ssize(scales)}, scales).name};
  return tensor_of(draft, draft.add("Resize", inputs, attributes), shape, order);
}

/// Resize finds its sources in floats, which agrees with the op only for whole factors.
Tensor interpolate_row(Call& call) {
  const Tensor x = call.input(0);
  const int64_t axis = call.integer("axis");
  const bool is_linear = call.flag("linear");
  const int64_t from = x.size(axis);
  const int64_t to = call.output_shape()[axis];
  if (to % from == 0) return enlarge(x, axis, to / from, is_linear);
  return mix_axis(x, axis, matrix_by(kernels::InterpolationMatrix{from, to, is_linear}, to, from));
}

/// The table [output, tap, 2] of ops::resample().
struct TapRows {
  int64_t position(int64_t o, int64_t tap) const {
    return static_cast<int64_t>(values[2 * (o * taps + tap)]);
  }
  float weight(int64_t o, int64_t tap) const { return values[2 * (o * taps + tap) + 1]; }

  /// Whether it enlarges as ops::interpolate() does.
  bool interpolates(int64_t inputs, bool is_linear) const {
    const kernels::InterpolationMatrix usual{inputs, outputs};
    for (int64_t o = 0; o < outputs; ++o) {
      float total = 0;
      for (int64_t tap = 0; tap < taps && weight(o, tap) != 0; ++tap) {
        const float wanted = is_linear
                                 ? usual.share(o, position(o, tap))
                                 : static_cast<float>(position(o, tap) == o * inputs / outputs);
        if (std::abs(weight(o, tap) - wanted) > 1e-6F) return false;
        total += wanted;
      }
      if (std::abs(total - 1) > 1e-6F) return false;
    }
    return true;
  }

  std::vector<float> values;
  int64_t outputs;
  int64_t taps;
};

/// For a long axis, whose matrix would be too large, and for a table that nodes compute.
Tensor sum_taps(const Tensor& x, int64_t axis, const Tensor& table) {
  Shape aligned{table.size(0), table.size(1)};
  const Tensor read = take(x, axis, cast(reshape(slice(table, 2, {0, 1}), aligned), Type::i64));
  aligned.resize(x.rank() - axis + 1, 1);
  const Tensor weights = reshape(slice(table, 2, {1, 2}), aligned);
  Shape shape = x.shape;
  shape[axis] = table.size(0);
  return reshape(reduce("ReduceSum", read * weights, {axis + 1}), shape);
}

Tensor resample_row(Call& call) {
  constexpr int64_t most_matrix_elements = 1 << 18;
  const Tensor x = call.input(0);
  const Tensor given = call.input(1);
  call.input_value(2);  // Only the gradient reads it.
  const int64_t axis = call.integer("axis");
  const auto values = call.draft.floats_in(given.plain());
  if (!values) return sum_taps(x, axis, given);
  const TapRows table{*values, given.size(0), given.size(1)};
  const int64_t inputs = x.size(axis);
  const bool is_spatial = axis > 0 && axis + 1 < std::ssize(x.shape) && x.rank() <= 5;
  for (const bool is_linear : {false, true}) {
    if (is_spatial && table.outputs % inputs == 0 && table.interpolates(inputs, is_linear)) {
      return enlarge(x, axis, table.outputs / inputs, is_linear);
    }
  }
  if (inputs * table.outputs > most_matrix_elements) return sum_taps(x, axis, given);
  std::vector<float> matrix(inputs * table.outputs);
  for (int64_t o = 0; o < table.outputs; ++o) {
    for (int64_t tap = 0; tap < table.taps; ++tap) {
      matrix.at(o * inputs + table.position(o, tap)) += table.weight(o, tap);
    }
  }
  return mix_axis(x, axis, matrix);
}

Tensor low_pass_row(Call& call) {
  const Tensor x = call.input(0);
  const int64_t axis = call.integer("axis");
  const int64_t to = call.output_shape()[axis];
  return mix_axis(x, axis, matrix_by(kernels::LowPassMatrix{x.size(axis), to}, to, x.size(axis)));
}

Tensor filter_of_spectrum_row(Call& call) {
  const Tensor spectrum = call.input(0);
  const Shape extents(spectrum.shape.begin() + 1, spectrum.shape.end() - 1);
  const int64_t taps = element_count(extents);
  kernels::FourierMatrix kernel{{1, 1, 1}, call.flag("imaginary")};
  std::ranges::copy_backward(extents, kernel.extent + 3);
  const Tensor flat = reshape(spectrum, {spectrum.size(0), taps, spectrum.size(-1)});
  return reshape(mix_axis(flat, 1, matrix_by(kernel, taps, taps)), spectrum.shape);
}

/// If each row of the matrix only picks one input, those inputs.
std::optional<Integers> picked_inputs(const std::vector<float>& matrix, int64_t inputs) {
  Integers picked;
  for (auto row = matrix.begin(); row != matrix.end(); row += inputs) {
    picked.push_back(std::find(row, row + inputs, 1.0F) - row);
    if (picked.back() == inputs || std::count(row, row + inputs, 0.0F) < inputs - 1) return {};
  }
  return picked;
}

}  // namespace

/// The axes before and after the mixed one are merged as they lie, so that nothing is transposed.
Tensor mix_axis(const Tensor& x, int64_t axis, const std::vector<float>& matrix) {
  Draft& draft = *x.draft;
  const int64_t inputs = x.size(axis);
  if (const auto picked = picked_inputs(matrix, inputs)) {
    return take(x, axis, indices(draft, *picked));
  }
  const int64_t outputs = std::ssize(matrix) / inputs;
  const Tensor weights = floats(draft, {outputs, inputs}, matrix);
  const Tensor held = permute(x, x.order);
  const int64_t outer = element_count({held.shape.begin(), held.shape.begin() + x.place_of(axis)});
  const int64_t inner = element_count(x.shape) / outer / inputs;
  Tensor y = inner == 1 ? matmul(reshape(held, {outer, inputs}), transposed(weights))
                        : matmul(weights, reshape(held, {outer, inputs, inner}));
  y.shape = x.shape;
  y.shape[x.axis(axis)] = outputs;
  y.order = x.order;
  return y;
}

Rows resize_rows() {
  return {{"interpolate", interpolate_row},
          {"resample", resample_row},
          {"low_pass", low_pass_row},
          {"filter_of_spectrum", filter_of_spectrum_row}};
}

}  // namespace convoy::onnx
