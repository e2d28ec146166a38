// Which attention commands a GPU runs on convoy's fused kernels.
#pragma once

#include "convoy/device/attention.h"

namespace convoy {

/// The first architecture whose tensor cores those kernels use.
constexpr int fused_attention_architecture = 80;

/// Whether such a card fuses the command. Its forward and its backward pass get the same answer.
bool has_fused_gpu_kernel(const AttentionCommand& command);

}  // namespace convoy
