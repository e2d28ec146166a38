// The discriminator of a GAN or of inpainting.
//
// A step has two phases. In the first the generator makes its images, and the discriminator learns
// on real ones and on those. In the second the generator learns through the updated discriminator.
// It makes the same images again for that, so that no activations are kept between phases.
#pragma once

#include "task.h"

namespace convoy {

/// The places of the two networks in TaskSpec::networks.
constexpr size_t generator_network = 0;
constexpr size_t discriminator_network = 1;

/// What the discriminator sees.
struct Contest {
  ValueId real = no_value;
  ValueId fake = no_value;
  NetworkInputs side_inputs;  ///< It gets these with both.
};

class Adversary {
 public:
  /// Reads `critic_steps`, `clip`, and the kind of loss under `loss_key`.
  Adversary(Section keys, const char* loss_key);

  /// Each of these losses is the sum over the micro-batch of each sample's mean.
  ValueId discriminator_loss(Builder& builder, TaskBuilder& task, const Contest& contest) const;
  ValueId generator_loss(Builder& builder, TaskBuilder& task, const Contest& contest) const;

  /// Ends the builder as the first phase.
  void train(Builder& builder, TaskBuilder& task, const Contest& contest) const;

  /// Makes a builder that uses the generator into the second phase.
  void follow(Builder& builder) const;

 private:
  std::string loss_;
  int64_t critic_steps_;
  double clip_ = 0;  ///< Bounds the discriminator's weights, unless it is 0.
};

}  // namespace convoy
