// The discriminator of a GAN or of inpainting.
//
// A step has two phases. In the first the generator makes its images, and the discriminator learns
// on real ones and on those. In the second the generator learns through the updated discriminator.
// It makes the same images again for that, so that no slot's activations are kept between phases.
#pragma once

#include "task.h"

namespace convoy {

/// What the discriminator sees.
struct Contest {
  ValueId real = no_value;
  ValueId fake = no_value;
  ValueId condition = no_value;  ///< [sample, channel], to join to both. Optional.
};

/// Each of these losses is the sum over the slot of each sample's mean.
ValueId add_discriminator_loss(Builder& builder, TaskBuilder& task, const Contest& contest);
ValueId add_generator_loss(Builder& builder, TaskBuilder& task, const Contest& contest);

/// Ends the builder as the first phase.
void train_discriminator(Builder& builder, TaskBuilder& task, const Contest& contest);

/// A builder for the second phase, or in evaluation for all of it, which uses the generator.
Builder new_generator_builder(TaskBuilder& task, Mode mode);

}  // namespace convoy
