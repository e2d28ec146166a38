#include "mixing.h"

#include "augment.h"
#include "convoy/ops/mixing.h"

namespace convoy {
namespace {

/// Nothing where the table is absent, or turns the method off, as a point of a sweep may.
std::optional<ops::MixMethod> read_mix_method(Section& augment, const char* key) {
  if (!augment.has(key)) return std::nullopt;
  Section table = transform_table(augment, key, "alpha = 1.0");
  table.allow({"alpha", "p"});
  const ops::MixMethod method{table.real("alpha", {0, 1000}, 1), read_probability(table)};
  if (method.alpha == 0 || method.probability == 0) return std::nullopt;
  return method;
}

void require_mixable_labels(const Section& augment, const char* key, const TaskSpec& task) {
  using Kind = RowContent::Kind;
  const Kind kind = task.content.kind;
  const bool has_own_loss = !task.content.arrays.empty();
  if (!task.makes_images && !has_own_loss && (kind == Kind::label || kind == Kind::targets)) return;
  augment.fail_at(key,
                  "'{}' mixes a sample's label or targets with another's, which only the tasks "
                  "\"classify\" and \"regress\" can use, and this is \"{}\"; remove it",
                  key, task.type);
}

void require_cuttable(const Section& augment, const TensorType& images, const DataShape& data) {
  if (images.rows() == images.shape[0]) {
    augment.fail_at("cutmix",
                    "'cutmix' swaps a box of positions, but the samples are {}, with only one; use "
                    "mixup",
                    format_shape({images.shape.begin() + 1, images.shape.end()}));
  }
  if (targets_are_maps(data)) {
    augment.fail_at("cutmix",
                    "'cutmix' mixes targets by the box's share, which does not suit targets that "
                    "are maps; use mixup");
  }
}

}  // namespace

ValueId add_mixing(Builder& builder, JobSpec& job, const DataShape& data, ValueId images) {
  if (!builder.is_training()) return images;
  Section augment = job.section("data").section("augment");
  const ops::Mixing mixing{.mixup = read_mix_method(augment, "mixup"),
                           .cutmix = read_mix_method(augment, "cutmix"),
                           .key = builder.random_key("data/augment/mixing")};
  if (!mixing.mixup && !mixing.cutmix) return images;

  const char* key = mixing.mixup ? "mixup" : "cutmix";
  require_mixable_labels(augment, key, job.task);
  if (mixing.cutmix) require_cuttable(augment, builder.type(images), data);
  if (builder.type(images).shape[0] == 1) {
    augment.fail_at(key,
                    "'{}' takes each sample's partner from its micro-batch, but micro_batch is 1; "
                    "set train.micro_batch to 2 or more, and train.batch to a multiple of that",
                    key);
  }
  return builder.apply(ops::mix_images(mixing), {images, builder.labels(), builder.slot_info()});
}

ValueIds find_image_mix(Builder& builder) {
  for (const Node& node : builder.program().nodes()) {
    if (ops::is_image_mix(*node.op)) return node.outputs;
  }
  return {};
}

ValueId mix_like_images(Builder& builder, ValueId targets) {
  const ValueIds mix = find_image_mix(builder);
  if (mix.empty()) return targets;
  return builder.apply(ops::mix_targets(), {targets, mix[ops::MixOutput::own_share]});
}

}  // namespace convoy
