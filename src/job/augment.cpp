// The [data.augment] table.
#include "parts.h"

namespace convoy {

AugmentSpec read_augment(Section augment) {
  augment.allow({"crop", "crop_padding", "flip"});
  AugmentSpec spec;
  if (augment.has("crop")) spec.crop = augment.integers("crop", {1, 1e6});
  spec.crop_padding = augment.integer("crop_padding", {0, 1e6}, 0);
  spec.flip = augment.flag("flip", false);
  return spec;
}

}  // namespace convoy
