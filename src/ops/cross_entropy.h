#pragma once

#include <optional>

#include "convoy/graph/lowering.h"
#include "convoy/kernels/loss.h"

namespace convoy::ops {

/// What a logit costs a softmax, in elements handled.
constexpr int64_t softmax_work = 4;

/// In mixed precision, the logits are read as their product wrote them.
inline OpTraits softmax_loss_traits() {
  return {.widens_inputs = {0}};
}

inline OpTraits softmax_gradient_traits() {
  return {.overwrites = {0}, .widens_inputs = {0}, .rounds_output = true};
}

/// The node's first input, and its first output.
kernels::AnyFloats logits_of(const Lowering& at);
kernels::AnyFloats dlogits_of(const Lowering& at);

/// The outputs of cross_entropy(), for each op that gives them.
kernels::RowScores row_scores(const Lowering& at);

/// The op's label smoothing, if it is cross_entropy().
std::optional<float> cross_entropy_smoothing(const Op& op);

}  // namespace convoy::ops
