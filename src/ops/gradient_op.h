// What gradient rules share.
#pragma once

#include <functional>

#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"

namespace convoy::ops {

using Lower = std::function<void(Lowering&)>;

/// Makes an op for a gradient rule to append. It needs no class, since the rule knows its output
/// types and it has no gradient of its own. `lower` outlives the rule, and so captures by value.
OpPtr gradient_op(std::string name, TensorTypes outputs, OpTraits traits, Lower lower);

/// Appends op(inputs), whose outputs are the gradients of the forward op's inputs, in their order.
void give_all(Backward& backward, OpPtr op, const ValueIds& inputs);

}  // namespace convoy::ops
