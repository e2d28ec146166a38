// Resized crops and colour jitter, as torchvision defines them.
#include "convoy/ops/augment.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/graph/lowering.h"
#include "convoy/kernels/colour_jitter.h"
#include "convoy/kernels/resized_crop.h"
#include "convoy/ops/reduce.h"
#include "sample_draws.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

/// The width of the largest box with this ratio of width to height.
double widest(double height, double width, double ratio) {
  return std::min(width, height * ratio);
}

/// The rows and columns of a box in the middle of x, with a `fraction` of that largest one's sides.
std::array<Range, 2> centred_sides(const Shape& x, double ratio, double fraction) {
  const double side =
      widest(static_cast<double>(x[1]), static_cast<double>(x[2]), ratio) * fraction;
  const auto centred = [](double length, int64_t whole) {
    const int64_t size = std::max<int64_t>(std::llrint(length), 1);
    return Range{(whole - size) / 2, (whole - size) / 2 + size};
  };
  return {centred(side / ratio, x[1]), centred(side, x[2])};
}

class ResizedCropOp : public Op {
 public:
  explicit ResizedCropOp(ResizedCrop crop) : crop_(std::move(crop)) {}
  std::string name() const override { return "resized_crop"; }
  Attributes attributes() const override {
    return {{"scale", bounds_of(crop_.scale)},
            {"ratio", bounds_of(crop_.ratio)},
            {"eval_fraction", crop_.eval_fraction},
            {"flip", crop_.flip}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const Shape& x = inputs[0].shape;
    ensure(x.size() == 4 && crop_.size.size() == 2, "a resized crop is of 2-D images");
    if (!some_box_fits(static_cast<double>(x[1]), static_cast<double>(x[2]))) {
      throw InputError(
          "no box with this scale and ratio fits images of {}; lower the scale, or widen the ratio",
          format_sample(inputs[0]));
    }
    return {{{x[0], crop_.size[0], crop_.size[1], x[3]}}};
  }

  void lower(Lowering& at) const override {
    const DType stored = at.input_type(0).dtype;
    if (stored == DType::u8) return resize<uint8_t>(at, 255);
    if (stored == DType::u16) return resize<uint16_t>(at, 65535);
    ensure(stored == DType::f32, "pixels are uint8, uint16 or float32");
    resize<float>(at, 1);
  }

 private:
  double nearest_ratio(double height, double width) const {
    return std::clamp(width / height, crop_.ratio.low, crop_.ratio.high);
  }

  /// Sides are rounded, so they may be drawn up to half a pixel too long.
  bool some_box_fits(double height, double width) const {
    const double ratio = nearest_ratio(height + 0.5, width + 0.5);
    const double side = widest(height + 0.5, width + 0.5, ratio);
    return side * side / ratio > crop_.scale.low * height * width;
  }

  /// What evaluation shows, or what training falls back on.
  kernels::CropBox centre_box(const Shape& x, bool training) const {
    const double ratio = nearest_ratio(static_cast<double>(x[1]), static_cast<double>(x[2]));
    const std::array<Range, 2> sides =
        training ? centred_sides(x, ratio, 1) : evaluation_box(x, crop_.size, crop_.eval_fraction);
    kernels::CropBox box{};
    for (int axis = 0; axis < 2; ++axis) {
      box.size[axis] = static_cast<int32_t>(sides[axis].size());
      box.corner[axis] = static_cast<int32_t>(sides[axis].begin);
    }
    return box;
  }

  const kernels::CropBox* choose_boxes(Lowering& at) const {
    const Shape& x = at.input_type(0).shape;
    const bool training = at.input_count() > 1;
    const auto area = static_cast<double>(x[1] * x[2]);
    const kernels::ChooseBoxes choose{
        .random = {crop_.key},
        .slot = training ? at.input<kernels::SlotInfo>(1) : nullptr,
        .stored = {static_cast<int32_t>(x[1]), static_cast<int32_t>(x[2])},
        .area = uniform(area * crop_.scale.low, area * crop_.scale.high),
        .log_ratio = uniform(std::log(crop_.ratio.low), std::log(crop_.ratio.high)),
        .centre = centre_box(x, training),
        .flip = crop_.flip,
        .boxes = take_array<kernels::CropBox>(at, x[0])};
    at.map(choose, 1, x[0], 128);
    return choose.boxes;
  }

  kernels::AxisFilter make_filter(Lowering& at, const kernels::CropBox* boxes, int axis) const {
    const Shape& x = at.input_type(0).shape;
    const int64_t shown = crop_.size[axis];
    const int64_t most_taps = 2 * ceil_div(x[axis + 1], shown);
    const kernels::AxisFilter filter{shown, most_taps, take_array<kernels::Taps>(at, x[0] * shown),
                                     at.take_floats(checked_mul(x[0] * shown, most_taps))};
    at.map(kernels::WeighTaps{boxes, axis, filter}, x[0], shown, 8 * most_taps);
    return filter;
  }

  template <class Pixel>
  void resize(Lowering& at, float white) const {
    const Shape& x = at.input_type(0).shape;
    const kernels::CropBox* boxes = choose_boxes(at);
    const kernels::AxisFilter down = make_filter(at, boxes, 0);
    const kernels::AxisFilter across = make_filter(at, boxes, 1);
    at.map(kernels::ResizeBoxes<Pixel>{.x = at.input<Pixel>(0),
                                       .stored = {x[1], x[2]},
                                       .channels = x[3],
                                       .down = down,
                                       .across = across,
                                       .scale = 1 / white,
                                       .y = at.output()},
           x[0] * down.shown, across.shown, x[3] * down.most_taps * across.most_taps);
  }

  ResizedCrop crop_;
};

/// Each sample's mean. `x` has one channel.
const float* sample_means(Lowering& at, const float* x, const TensorType& images) {
  const int64_t samples = images.shape[0];
  const int64_t positions = images.rows() / samples;
  float* means = at.take_floats(samples);
  sum(at, x, {samples, positions}, means, 1.0F / static_cast<float>(positions));
  return means;
}

class ColourJitterOp : public Op {
 public:
  explicit ColourJitterOp(const ColourJitter& jitter) : jitter_(jitter) {}
  std::string name() const override { return "jitter_colours"; }
  Attributes attributes() const override {
    return {{"brightness", bounds_of(jitter_.brightness)},
            {"contrast", bounds_of(jitter_.contrast)},
            {"saturation", bounds_of(jitter_.saturation)},
            {"hue", bounds_of(jitter_.hue)}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const int64_t channels = inputs[0].columns();
    ensure(inputs[0].dtype == DType::f32, "colours are jittered as floats");
    ensure(channels == 3 || (channels == 1 && !jitter_.saturation && !jitter_.hue),
           "the images have the channels that their jitter needs");
    return {inputs[0]};
  }

  void lower(Lowering& at) const override {
    if (at.input_type(0).columns() == 1) return adjust<1>(at);
    adjust<3>(at);
  }

 private:
  const kernels::Jitter* choose_jitters(Lowering& at) const {
    const int64_t samples = at.input_type(0).shape[0];
    kernels::ChooseJitters choose{.random = {jitter_.key},
                                  .slot = at.input<kernels::SlotInfo>(1),
                                  .jitters = take_array<kernels::Jitter>(at, samples)};
    int index = 0;
    for (const auto& amount :
         {jitter_.brightness, jitter_.contrast, jitter_.saturation, jitter_.hue}) {
      if (amount) choose.amounts[index] = uniform(amount->low, amount->high);
      choose.used[index++] = amount.has_value();
    }
    at.map(choose, 1, samples, 128);
    return choose.jitters;
  }

  template <int Channels>
  void adjust(Lowering& at) const {
    const TensorType& x = at.input_type(0);
    const int64_t work = int64_t{4} * Channels;
    kernels::JitterColours<Channels> pass{.x = at.input(0),
                                          .jitters = choose_jitters(at),
                                          .positions = x.rows() / x.shape[0],
                                          .white = static_cast<float>(jitter_.white),
                                          .y = at.output()};
    if (jitter_.contrast) {
      kernels::JitterColours<Channels> first = pass;
      first.y = at.take_floats(x.elements());
      first.grey = at.take_floats(x.rows());
      at.map(first, x.shape[0], pass.positions, work);
      pass.x = first.y;
      pass.means = sample_means(at, first.grey, x);
    }
    at.map(pass, x.shape[0], pass.positions, work);
  }

  ColourJitter jitter_;
};

}  // namespace

std::array<Range, 2> evaluation_box(const Shape& images, const Shape& size, double eval_fraction) {
  return centred_sides(images, static_cast<double>(size[1]) / static_cast<double>(size[0]),
                       eval_fraction);
}

OpPtr resized_crop(const ResizedCrop& crop) {
  return std::make_shared<ResizedCropOp>(crop);
}

OpPtr jitter_colours(const ColourJitter& jitter) {
  return std::make_shared<ColourJitterOp>(jitter);
}

}  // namespace convoy::ops
