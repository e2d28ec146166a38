// LoRA, as PEFT defines it: a frozen matrix learns through the product of two thin ones.
#pragma once

#include "layer.h"

namespace convoy {

/// y = W x + b + alpha / rank * B A dropout(x).
struct LoraSpec {
  int64_t rank = 0;
  double alpha = 0;
  double dropout = 0;
};

/// Reads the key `lora`. Returns nothing if the key is absent,
/// false or 0. Throws JobError.
std::optional<LoraSpec> read_lora(Section keys);

/// Returns alpha / rank * B A dropout(x), with `units` columns, for the nn.Linear that add_linear()
/// names by `part`. A and B train even in a frozen layer.
ValueId add_lora_update(Layer& layer, const std::string& part, ValueId x, int64_t units,
                        const LoraSpec& lora);

/// Gives the `lora` that blocks and the network offer to the layers whose type has that key. Throws
/// JobError for an offer that reaches no such layer.
void hand_down_lora(NetworkSpec& network);

}  // namespace convoy
