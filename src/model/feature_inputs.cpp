#include "feature_inputs.h"

#include <algorithm>

#include "convoy/base/samples.h"
#include "convoy/job/section.h"
#include "convoy/ops/features.h"

namespace convoy {
namespace {

/// Whether the key is there and does something. The resolved job has the defaults of some keys.
bool is_in_effect(const Tree& value) {
  if (value.is(Tree::Kind::boolean)) return value.boolean();
  if (value.is(Tree::Kind::integer)) return value.integer() != 0;
  return !value.is(Tree::Kind::null);
}

ValueId read_constants(Builder& builder, const char* name, const std::vector<double>& values) {
  const auto initialise = [values](std::span<float> stored) {
    std::ranges::transform(values, stored.begin(),
                           [](double value) { return static_cast<float>(value); });
  };
  return builder.read(
      builder.declare({name, {std::ssize(values)}, Variable::Role::constant, initialise}));
}

}  // namespace

void refuse_what_needs_images(JobSpec& job, const DataShape& data) {
  if (job.task.reads_text() || !is_features_or_signal(data.image)) return;
  const bool is_table = is_features(data.image);
  const std::string held = describe_samples(data.image);
  Section keys = job.section("data");
  if (!is_among(job.task.type, {"classify", "regress"})) {
    keys.fail_at(
        "train",
        "the task \"{}\" needs images, but the data holds {}; use the task \"classify\" or "
        "\"regress\", as the template {} does",
        job.task.type, held, is_table ? "table" : "signal");
  }
  if (job.data.grey_to_rgb) {
    keys.fail_at("grey_to_rgb", "'grey_to_rgb' needs images, but the data holds {}; remove it",
                 held);
  }
  std::vector<std::string> usable{"noise", "mixup"};
  if (!is_table)
    append(usable, std::array{"crop", "crop_padding", "flip", "gamma", "cutmix", "erasing"});
  Section augment = keys.section("augment");
  for (const std::string& key : augment.table().keys()) {
    if (is_among(key, usable) || !is_in_effect(augment.table().at(key))) continue;
    augment.fail_at(key, "'{}' needs images, but the data holds {}; remove it, and choose among {}",
                    key, held, join(usable));
  }
}

ValueId add_features(Builder& builder, const DataShape& data, const std::vector<double>& mean,
                     const std::vector<double>& deviation) {
  builder.program().begin_layer("input");
  const ValueId stored = builder.feed({field::image, data.image, data.pixels});
  builder.mark_unbounded(stored);
  const std::vector<double> scale = transformed(deviation, [](double each) { return 1 / each; });
  return builder.apply(ops::normalise_features(),
                       {stored, read_constants(builder, "input/mean", mean),
                        read_constants(builder, "input/scale", scale)});
}

}  // namespace convoy
