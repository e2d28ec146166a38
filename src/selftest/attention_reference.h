// Attention and its gradients in float64, straight from the definition.
#pragma once

#include "verdict.h"

namespace convoy::selftest {

struct AttentionInputs {
  Floats q;
  Floats k;
  Floats v;
  Floats dy;
};

struct AttentionResults {
  std::vector<double> y;
  std::vector<double> log_sums;
  std::vector<double> deltas;
  std::vector<double> dq;
  std::vector<double> dk;
  std::vector<double> dv;
};

/// The command's tokens, position and slot must be in the host's memory. Its tensors are ignored.
AttentionResults reference_attention(const AttentionCommand& command,
                                     const AttentionInputs& inputs);

}  // namespace convoy::selftest
