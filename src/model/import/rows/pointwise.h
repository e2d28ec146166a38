// What the rows for functions of single elements share.
#pragma once

#include "import/composed.h"

namespace convoy::aten {

/// The row of an op whose tensors are `self`, and perhaps `other`. `function` takes those, and then
/// the Call if it needs more. Its result is converted to the kind that PyTorch gives.
template <class Function>
Row pointwise(std::string op, Function function) {
  const auto compute = [function](const Call& c) {
    const Tensor x = c.tensor("self");
    if constexpr (std::is_invocable_v<Function, Tensor>) {
      return function(x);
    } else if constexpr (std::is_invocable_v<Function, Tensor, Call>) {
      return function(x, c);
    } else if constexpr (std::is_invocable_v<Function, Tensor, Tensor>) {
      return function(x, c.tensor("other"));
    } else {
      return function(x, c.tensor("other"), c);
    }
  };
  return {std::move(op), [compute](const Call& c) { return to(compute(c), c.result_scalar()); }};
}

/// The row of an op that convoy has as it is.
Row unary_row(std::string op, const OpPtr& function);

float float_argument(const Call& c, const char* name, double fallback);

// elementwise_rows() includes these.
Rows activation_rows();
Rows function_rows();

}  // namespace convoy::aten
