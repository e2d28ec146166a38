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

struct AdaptedLinear {
  std::string name;  ///< Its weight's name, without ".weight".
  int64_t units = 0;
  /// Its weight is [in, out], as in Hugging Face's Conv1D. B A always has the weight's shape, so
  /// here B is [in, rank] and starts random, and A is [rank, out] and starts at zero.
  bool is_transposed = false;
};

/// Returns alpha / rank * B A x, for an x that has had its dropout. A and B train even in a frozen
/// layer.
ValueId add_lora_update(Builder& builder, const AdaptedLinear& linear, ValueId x,
                        const LoraSpec& lora);

/// Gives the `lora` that blocks and the network offer to the layers whose type has that key. Throws
/// JobError for an offer that reaches no such layer.
void hand_down_lora(NetworkSpec& network);

}  // namespace convoy
