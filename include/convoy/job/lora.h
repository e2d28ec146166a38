// Handing the key `lora` down from networks and blocks to their layers.
#pragma once

#include "convoy/job/section.h"

namespace convoy {

/// Offers the owner's `lora` to each of its `layers` that no closer owner has made an offer to.
/// Only some types of layer have adapters, so settle_lora() must follow for each.
void offer_lora(const Section& owner, Tree& layers);

/// Removes the offer from a layer, and returns it, or else null. If the layer `takes_lora` and has
/// no such key of its own, the offer becomes that key.
Tree settle_lora(Tree& layer, bool takes_lora);

}  // namespace convoy
