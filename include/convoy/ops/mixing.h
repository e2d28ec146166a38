// Mixup and CutMix, as torchvision defines them, but with a draw for each sample. A sample's
// partner is the one before it in the micro-batch. Neither op has a gradient.
#pragma once

#include <optional>

#include "convoy/graph/op.h"

namespace convoy::ops {

struct MixMethod {
  double alpha = 1;  ///< The sample's own share is drawn from Beta(alpha, alpha).
  double probability = 1;
};

/// At least one method is given. With both, each sample takes one of them, with equal chances.
struct Mixing {
  std::optional<MixMethod> mixup;
  std::optional<MixMethod> cutmix;  ///< Needs a spatial axis longer than 1.
  uint64_t key = 0;
};

/// The outputs of mix_images(). The two shares are [sample, 1], and add up to 1.
struct MixOutput {
  enum : size_t { images, own_share, other_share, other_labels };
};

/// (float images or volumes, labels[sample], step info) -> see MixOutput.
OpPtr mix_images(const Mixing& mixing);
bool is_image_mix(const Op& op);

/// (targets[sample, ...], own shares) -> the mixed targets. Where a target that has a share is NaN,
/// so is the result.
OpPtr mix_targets();

}  // namespace convoy::ops
