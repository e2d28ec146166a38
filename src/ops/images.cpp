#include "convoy/kernels/images.h"

#include "convoy/base/error.h"
#include "convoy/graph/lowering.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

class LoadImages : public Op {
 public:
  explicit LoadImages(ImageTransform transform) : transform_(std::move(transform)) {}
  std::string name() const override { return "load_images"; }
  Attributes attributes() const override {
    return {{"crop_padding", transform_.crop_padding},
            {"flip", letters_of(transform_.flips)},
            {"mean", transform_.mean},
            {"std", transform_.std}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    Shape shape = inputs[0].shape;
    ensure(transform_.crop.size() + 2 == shape.size(), "a crop has the images' axes");
    for (size_t i = 0; i < transform_.crop.size(); ++i) {
      if (transform_.crop[i] > shape[i + 1] + 2 * transform_.crop_padding) {
        throw InputError(
            "a crop of {} does not fit images of {}; use a smaller crop or more crop_padding",
            format_shape(transform_.crop), format_sample(inputs[0]));
      }
      shape[i + 1] = transform_.crop[i];
    }
    return {{shape}};
  }

  void lower(Lowering& at) const override {
    const kernels::View* views = choose_views(at);
    const DType stored = at.input_type(0).dtype;
    if (stored == DType::u8) return load<uint8_t>(at, views, 255);
    if (stored == DType::u16) return load<uint16_t>(at, views, 65535);
    ensure(stored == DType::f32, "pixels are uint8, uint16 or float32");
    load<float>(at, views, 1);
  }

 private:
  const kernels::View* choose_views(Lowering& at) const {
    const TensorType& x = at.input_type(0);
    const int64_t samples = x.shape[0];
    kernels::ChooseViews choose{
        .random = {transform_.key},
        .slot = at.input_count() > 1 ? at.input<kernels::SlotInfo>(1) : nullptr,
        .choices = {1, 1, 1},
        .may_flip = {transform_.flips[0], transform_.flips[1], transform_.flips[2]},
        .views = reinterpret_cast<kernels::View*>(
            at.take_bytes(checked_mul(samples, sizeof(kernels::View))))};
    const size_t first_axis = 3 - transform_.crop.size();
    for (size_t i = 0; i < transform_.crop.size(); ++i) {
      const int64_t slack = x.shape[i + 1] + 2 * transform_.crop_padding - transform_.crop[i];
      choose.lowest[first_axis + i] = static_cast<int32_t>(-transform_.crop_padding);
      choose.choices[first_axis + i] = static_cast<int32_t>(slack + 1);
    }
    at.map(choose, 1, samples, 32);
    return choose.views;
  }

  template <class Pixel>
  void load(Lowering& at, const kernels::View* views, double white) const {
    const TensorType& y = at.output_type();
    const Shape stored = volume_of(at.input_type(0));
    const Shape shown = volume_of(y);
    for (int64_t channel = 0; channel < y.columns(); ++channel) {
      const double deviation = transform_.std.at(channel);
      at.map(kernels::LoadImages<Pixel>{.x = at.input<Pixel>(0),
                                        .views = views,
                                        .stored = {stored[0], stored[1], stored[2]},
                                        .shown = {shown[0], shown[1], shown[2]},
                                        .channels = y.columns(),
                                        .channel = channel,
                                        .padding = transform_.outside,
                                        .scale = static_cast<float>(1 / (white * deviation)),
                                        .shift = static_cast<float>(-transform_.mean.at(channel) /
                                                                    deviation),
                                        .y = at.output()},
             y.rows() / shown[2], shown[2], 4);
    }
  }

  ImageTransform transform_;
};

}  // namespace

OpPtr load_images(const ImageTransform& transform) {
  return std::make_shared<LoadImages>(transform);
}

}  // namespace convoy::ops
