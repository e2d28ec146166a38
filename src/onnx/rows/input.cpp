// What happens to a sample before the network. The model takes integer pixels as floats from 0 to
// 1, so nothing here divides by the value of white.
#include "call.h"
#include "convoy/kernels/resized_crop.h"
#include "convoy/ops/augment.h"

namespace convoy::onnx {
namespace {

Tensor centre_crop(Tensor x, const Shape& shape, int64_t padding) {
  for (int64_t axis = 1; axis + 1 < std::ssize(shape); ++axis) {
    const int64_t corner = (x.size(axis) + 2 * padding - shape[axis]) / 2 - padding;
    const Range shown{corner, corner + shape[axis]};
    const Range inside = intersect(shown, {0, x.size(axis)});
    x = pad(slice(x, axis, inside), axis, inside.begin - shown.begin, shown.end - inside.end);
  }
  return x;
}

Tensor load_images_row(Call& call) {
  call.ignore({"flip"});
  Tensor x = centre_crop(call.input(0), call.output_shape(), call.integer("crop_padding"));
  std::vector<float> scales;
  std::vector<float> shifts;
  for (int64_t channel = 0; channel < x.size(-1); ++channel) {
    const double deviation = call.attribute("std").items().at(channel).real();
    scales.push_back(static_cast<float>(1 / deviation));
    shifts.push_back(
        static_cast<float>(-call.attribute("mean").items().at(channel).real() / deviation));
  }
  if (std::ranges::count(scales, 1.0F) < x.size(-1))
    x = x * floats(call.draft, {x.size(-1)}, scales);
  if (std::ranges::count(shifts, 0.0F) < x.size(-1))
    x = x + floats(call.draft, {x.size(-1)}, shifts);
  return x;
}

/// The matrix [shown, stored] of the filter that scales one side of the box.
std::vector<float> box_filter(const kernels::CropBox& box, int64_t axis, int64_t shown,
                              int64_t stored) {
  std::vector<kernels::Taps> taps(shown);
  std::vector<float> weights(shown * stored);
  const kernels::WeighTaps weigh{&box, axis, {shown, stored, taps.data(), weights.data()}};
  std::vector<float> matrix(weights.size());
  for (int64_t i = 0; i < shown; ++i) {
    weigh.run(0, i);
    std::copy_n(&weights[i * stored], taps[i].count, &matrix[i * stored + taps[i].first]);
  }
  return matrix;
}

Tensor resized_crop_row(Call& call) {
  call.ignore({"scale", "ratio", "flip"});
  Tensor x = call.input(0);
  const Shape& shape = call.output_shape();
  const std::array<Range, 2> sides =
      ops::evaluation_box(x.shape, {shape[1], shape[2]}, call.attribute("eval_fraction").real());
  for (int64_t axis = 0; axis < 2; ++axis) {
    x = slice(x, axis + 1, sides[axis]);
    const int64_t stored = sides[axis].size();
    if (stored == shape[axis + 1]) continue;
    kernels::CropBox box{};
    box.size[axis] = static_cast<int32_t>(stored);
    x = mix_axis(x, axis + 1, box_filter(box, axis, shape[axis + 1], stored));
  }
  return x;
}

Tensor normalise_features_row(Call& call) {
  const Tensors inputs = call.inputs();
  return map("Where", {map("IsNaN", {inputs[0]}), scalar(call.draft, 0),
                       (inputs[0] - inputs[1]) * inputs[2]});
}

}  // namespace

Rows input_rows() {
  return {{"load_images", load_images_row},
          {"resized_crop", resized_crop_row},
          {"normalise_features", normalise_features_row}};
}

}  // namespace convoy::onnx
