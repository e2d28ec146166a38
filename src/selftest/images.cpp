// Cropping, flipping and normalising stored pixels.
#include <cmath>
#include <limits>

#include "cases.h"
#include "convoy/kernels/random.h"
#include "windows.h"

namespace convoy::selftest {
namespace {

struct Crop {
  Shape corner;
  bool mirrored = false;
};

/// A sample's four words choose the depth, the height, the width and the flip.
Crop choose_crop(const Shape& stored, const ops::ImageTransform& transform, int64_t sample,
                 bool training) {
  const kernels::FourWords bits = kernels::RandomStream{trial_key}.draw(trial_slot, sample, 0);
  Crop crop{.mirrored = training && bits.word[3] * 0x1p-32 >= 0.5};
  for (size_t axis = 0; axis < stored.size(); ++axis) {
    const int64_t slack = stored[axis] + 2 * transform.crop_padding - transform.crop[axis];
    const double uniform = bits.word[3 - stored.size() + axis] * 0x1p-32;
    const auto drawn = static_cast<int64_t>(uniform * static_cast<double>(slack + 1));
    crop.corner.push_back((training ? drawn : slack / 2) - transform.crop_padding);
  }
  return crop;
}

template <class Pixel>
void check_load_images(OpTrial& trial, const TensorType& type, const Shape& shown, bool training) {
  const double white = std::is_integral_v<Pixel> ? std::numeric_limits<Pixel>::max() : 1;
  const int64_t channels = type.columns();
  const ops::ImageTransform transform{.crop = shown,
                                      .crop_padding = 2,
                                      .flip = true,
                                      .mean = trial.draw(channels, 0.3, 0.6),
                                      .std = trial.draw(channels, 0.2, 0.4),
                                      .key = trial_key};
  const Numbers drawn = trial.draw(type.elements(), 0, white);
  const std::vector<Pixel> pixels(drawn.begin(), drawn.end());
  ValueIds inputs{trial.constant(type, pixels)};
  if (training) inputs.push_back(trial.slot_info());

  const Shape stored = spatial_extents(type.shape);
  Numbers y;
  for (int64_t sample = 0; sample < type.shape[0]; ++sample) {
    const Crop crop = choose_crop(stored, transform, sample, training);
    for (int64_t position = 0; position < element_count(shown); ++position) {
      Shape at = coordinates_of(position, shown);
      if (crop.mirrored) at.back() = shown.back() - 1 - at.back();
      for (size_t axis = 0; axis < at.size(); ++axis) at[axis] += crop.corner[axis];
      const int64_t source = index_of(at, stored);
      for (int64_t c = 0; c < channels; ++c) {
        const int64_t element = (sample * element_count(stored) + source) * channels + c;
        const double pixel = source < 0 ? 0 : pixels[element];
        y.push_back((pixel / white - transform.mean[c]) / transform.std[c]);
      }
    }
  }
  trial.expect("y", trial.program().apply(ops::load_images(transform), inputs), std::move(y));
}

template <class Pixel>
void add_cases_of_pixel(Cases& cases, DType dtype) {
  const auto add = [&](const Shape& x, const Shape& shown, bool training) {
    const std::string name = fmt::format("load_images {}{}{}", name_of(dtype),
                                         training ? " " : " eval ", format_shape(x));
    cases.push_back(op_case(name, check_load_images<Pixel>, TensorType{x, dtype}, shown, training));
  };
  add({9, 14, 16, 3}, {12, 16}, true);
  add({6, 5, 7, 9, 1}, {4, 7, 7}, true);
  add({2, 11, 12, 2}, {8, 13}, false);
}

}  // namespace

void add_image_cases(Cases& cases) {
  add_cases_of_pixel<uint8_t>(cases, DType::u8);
  add_cases_of_pixel<uint16_t>(cases, DType::u16);
  add_cases_of_pixel<float>(cases, DType::f32);
}

}  // namespace convoy::selftest
