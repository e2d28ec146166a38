#include "convoy/ops/rand_augment.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/kernels/rand_augment.h"
#include "workspace.h"

namespace convoy::ops {
namespace {

/// A GPU thread walks through one part, and later one walks through all parts, so the square root
/// gives the shortest wait. Shorter parts than a histogram would cost more to clear than to count.
int64_t survey_part_length(int64_t positions) {
  const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(positions)));
  return std::clamp<int64_t>(root, kernels::grey_levels, UINT16_MAX);
}

/// Surveys the images whose change needs it. The other samples' surveys stay unwritten.
const kernels::ChannelSurvey* survey_images(Lowering& at, const kernels::ChangingImages& images) {
  const int64_t samples = at.input_type(0).shape[0];
  const int64_t planes = samples * images.channels;
  const int64_t part_length = survey_part_length(images.positions());
  const int64_t parts = ceil_div(images.positions(), part_length);
  const kernels::SurveyParts survey{
      images, parts, part_length, take_array<kernels::PartSurvey>(at, checked_mul(planes, parts))};
  const kernels::JoinSurveys join{survey, take_array<kernels::ChannelSurvey>(at, planes)};
  // Few samples take part, so these amounts of work are averages.
  at.map(survey, samples, parts * images.channels, part_length / 2);
  at.map(join, samples, images.channels * kernels::grey_levels, ceil_div(parts, 4));
  return join.surveys;
}

class RandAugmentRound : public Op {
 public:
  RandAugmentRound(const RandAugment& options, int64_t round) : options_(options), round_(round) {}
  std::string name() const override { return "rand_augment"; }
  Attributes attributes() const override {
    return {{"strength", options_.strength}, {"bilinear", options_.bilinear}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const TensorType& x = inputs[0];
    ensure(x.shape.size() == 4 && x.dtype == DType::f32 && (x.columns() == 1 || x.columns() == 3),
           "RandAugment is of grey or RGB 2-D float images");
    return {x};
  }

  void lower(Lowering& at) const override {
    const Shape& x = at.input_type(0).shape;
    const double strength = options_.strength;
    const kernels::ChooseChanges choose{.random = {options_.key},
                                        .slot = at.input<kernels::SlotInfo>(1),
                                        .round = round_,
                                        .strength = static_cast<float>(strength),
                                        .size = {x[1], x[2]},
                                        .changes = take_array<kernels::ImageChange>(at, x[0]),
                                        .warps = take_array<kernels::SampleWarp>(at, x[0])};
    at.map(choose, 1, x[0], 32);
    const kernels::ChangingImages images{
        at.input(0), choose.changes, {x[1], x[2]}, x[3], static_cast<float>(options_.white)};
    const kernels::WarpImages warp{.x = at.input(0),
                                   .warps = choose.warps,
                                   .size = {1, x[1], x[2]},
                                   .channels = x[3],
                                   .is_linear = options_.bilinear,
                                   .y = at.output()};
    const double bits = std::nearbyint(8 - 4 * strength);
    at.map(
        kernels::ChangeImages{.images = images,
                              .surveys = survey_images(at, images),
                              .posterized_levels = static_cast<float>(std::exp2(bits)),
                              .solarized_from = static_cast<float>((1 - strength) * options_.white),
                              .warp = warp},
        x[0] * x[1], x[2], 8 * x[3]);
  }

 private:
  RandAugment options_;
  int64_t round_;
};

}  // namespace

OpPtr rand_augment(const RandAugment& options, int64_t round) {
  return std::make_shared<RandAugmentRound>(options, round);
}

}  // namespace convoy::ops
