// The [data.augment] table. The tables inside it depend on the images, so the model reads those.
#include "parts.h"

namespace convoy {

AugmentSpec read_augment(Section augment) {
  augment.allow({"crop", "crop_padding", "flip", "resized_crop", "rotation", "color_jitter"});
  AugmentSpec spec;
  if (augment.has("crop")) spec.crop = augment.integers("crop", {1, 1e6});
  spec.crop_padding = augment.integer("crop_padding", {0, 1e6}, 0);
  spec.flip = augment.flag("flip", false);
  if (augment.has("resized_crop") && (augment.has("crop") || spec.crop_padding > 0)) {
    const char* key = augment.has("crop") ? "crop" : "crop_padding";
    augment.fail_at(
        key,
        fmt::format(
            "'{}' and 'resized_crop' both choose what part of an image to show; remove one of them",
            key));
  }
  return spec;
}

}  // namespace convoy
