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

void refuse_keys_for_arrays(JobSpec& job) {
  Section keys = job.section("data");
  const auto is_not = [](double usual) { return [usual](double each) { return each != usual; }; };
  const std::initializer_list<std::pair<const char*, bool>> asked{
      {"mean", std::ranges::any_of(job.data.mean, is_not(0))},
      {"std", std::ranges::any_of(job.data.std, is_not(1))},
      {"grey_to_rgb", job.data.grey_to_rgb},
      {"augment", std::ranges::any_of(keys.table().get("augment").items(), is_in_effect)}};
  for (const auto& [key, is_asked] : asked) {
    if (!is_asked) continue;
    keys.fail_at(key,
                 "'{}' is for images, but named arrays reach the module as they are stored; remove "
                 "it, and do that in forward()",
                 key);
  }
}

}  // namespace

void refuse_what_needs_images(JobSpec& job, const DataShape& data) {
  if (data.image.empty() && !data.arrays.empty()) return refuse_keys_for_arrays(job);
  if (job.task.reads_text() || data.pixels == DType::i32 || !is_features_or_signal(data.image))
    return;
  const bool is_table = is_features(data.image);
  const std::string held = describe_samples(data.image);
  Section keys = job.section("data");
  if (!is_among(job.task.type, {"classify", "regress", "module"})) {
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
