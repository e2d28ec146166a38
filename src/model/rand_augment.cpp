// The key `rand_augment` of [data.augment].
#include "convoy/ops/rand_augment.h"

#include "augment.h"

namespace convoy {
namespace {

void refuse_targets_with_positions(const Section& table, const TaskSpec& task,
                                   const DataShape& data) {
  const bool has_masks = task.content.kind == RowContent::Kind::mask;
  const bool has_maps = task.content.kind == RowContent::Kind::targets && targets_are_maps(data);
  if (!has_masks && !has_maps) return;
  table.fail(
      "this would move the images away from their {}; remove it, and use rotation, scaling and "
      "color_jitter",
      has_masks ? "masks" : "targets, which are maps");
}

}  // namespace

std::vector<OpPtr> read_rand_augment(const Builder& builder, Section& augment, const TaskSpec& task,
                                     const DataShape& data) {
  if (!augment.has("rand_augment")) return {};
  Section table = transform_table(augment, "rand_augment", "num_ops = 2, magnitude = 9");
  table.allow({"num_ops", "magnitude", "num_magnitude_bins", "interpolation", "white"});
  refuse_targets_with_positions(table, task, data);
  refuse_volumes(table, data);
  require_grey_or_rgb(table, data.image);
  const int64_t rounds = table.integer("num_ops", {0, 100}, 2);
  const auto largest = static_cast<double>(table.integer("num_magnitude_bins", {2, 1e6}, 31) - 1);
  const ops::RandAugment options{
      .strength = static_cast<double>(table.integer("magnitude", {0, largest}, 9)) / largest,
      .bilinear = table.choice("interpolation", {"nearest", "bilinear"}, "nearest") == "bilinear",
      .white = read_white(table, data.pixels),
      .key = builder.random_key("data/augment/rand_augment")};
  std::vector<OpPtr> steps(rounds);
  for (int64_t round = 0; round < rounds; ++round) steps[round] = ops::rand_augment(options, round);
  return steps;
}

}  // namespace convoy
