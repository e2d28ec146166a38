// The layers and the recipe of the U-Net that `convoy new` designs.
#include "convoy/model/templates.h"

namespace convoy {
namespace {

Tree layer_of(const std::string& type, const Tree& keys = Tree::table()) {
  Tree layer = Tree::table({{"type", type}});
  layer.merge(keys);
  return layer;
}

/// A norm would hide the scale of the input, which the values of a field depend on.
Tree level_block(bool has_norms) {
  Tree conv = layer_of(
      "conv", Tree::table({{"channels", "$channels"}, {"kernel", "$kernel"}, {"padding", "same"}}));
  if (has_norms) conv.set("bias", false);
  Tree layers = Tree::list();
  for (int repeat = 0; repeat < 2; ++repeat) {
    layers.push(conv);
    if (has_norms) layers.push(layer_of("instance_norm", Tree::table({{"affine", true}})));
    layers.push(layer_of("leaky_relu"));
  }
  return Tree::table({{"layers", layers}});
}

Tree unet_layers(const UnetLevels& unet, int64_t outputs) {
  const auto convolutions = [&](size_t level, const char* path) {
    return layer_of("level", Tree::table({{"channels", unet.channels[level]},
                                          {"kernel", per_axis_value(unet.kernels[level])},
                                          {"name", fmt::format("{}{}", path, level)}}));
  };
  Tree layers = Tree::list();
  layers.push(convolutions(0, "encoder"));
  for (size_t level = 0; level < unet.pools.size(); ++level) {
    layers.push(layer_of("max_pool", Tree::table({{"kernel", per_axis_value(unet.pools[level])}})));
    layers.push(convolutions(level + 1, "encoder"));
  }
  for (size_t level = unet.pools.size(); level-- > 0;) {
    const Tree pool = per_axis_value(unet.pools[level]);
    const std::vector joined{fmt::format("encoder{}", level), fmt::format("up{}", level)};
    layers.push(layer_of("conv_transpose", Tree::table({{"channels", unet.channels[level]},
                                                        {"kernel", pool},
                                                        {"stride", pool},
                                                        {"name", joined[1]}})));
    layers.push(layer_of("concat", Tree::table({{"from", Tree::list_of(joined)}})));
    layers.push(convolutions(level, "decoder"));
  }
  layers.push(
      layer_of("conv", Tree::table({{"channels", outputs}, {"kernel", 1}, {"name", "head"}})));
  return layers;
}

}  // namespace

void write_unet(Tree& job, const UnetLevels& levels, int64_t outputs) {
  job.set("blocks", Tree::table({{"level", level_block(head_of_job(job) == Head::mask)}}));
  job.find("networks")->find("model")->set("layers", unet_layers(levels, outputs));
}

void set_unet_recipe(Tree& job, JobComments& comments) {
  const bool has_masks = head_of_job(job) == Head::mask;
  job.set("optimizer", Tree::table({{"type", "adamw"},
                                    {"lr", has_masks ? 2e-3 : 1e-3},
                                    {"warmup_steps", 20},
                                    {"schedule", "polynomial"}}));
  if (!has_masks) return;
  job.find("task")->set("dice_weight", 1);
  comments["task.dice_weight"] =
      "The Dice loss keeps small classes from drowning in the background.";
  if (job.at("data").has("eval") || job.at("data").has("fold")) {
    job.find("train")->set("select_by", "case_dice");
  }
}

}  // namespace convoy
