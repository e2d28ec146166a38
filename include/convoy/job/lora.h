// The key `lora`, which gives a layer's matrices adapters of low rank.
#pragma once

#include "convoy/job/section.h"

namespace convoy {

/// y = W x + b + alpha / rank * B A dropout(x).
struct LoraSpec {
  int64_t rank = 0;
  double alpha = 0;
  double dropout = 0;
};

/// Reads the key from a layer, a block's use or a network. Returns nothing if the key is absent,
/// false or 0. Throws JobError.
std::optional<LoraSpec> read_lora(Section keys);

/// Offers the owner's `lora` to each of its `layers` that no closer owner has made an offer to.
/// Only some types of layer have adapters, so settle_lora() must follow for each.
void offer_lora(const Section& owner, Tree& layers);

/// Removes the offer from a layer, and returns it, or else null. If the layer `takes_lora` and has
/// no such key of its own, the offer becomes that key.
Tree settle_lora(Tree& layer, bool takes_lora);

}  // namespace convoy
