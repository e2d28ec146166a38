// Ops that are defined by a term, which gives them their kernel, their gradient and their fusion.
#pragma once

#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "convoy/ops/term.h"

namespace convoy::ops {

/// An op with one output, whose every element is a function of the inputs' elements at its place.
/// fuse_elementwise() takes in all such ops.
class ElementwiseOp : public Op {
 public:
  /// It must give the bits that lower() does, before they are rounded to the output's type.
  virtual Term term() const = 0;
};

struct FormulaOptions {
  Attributes attributes;
  bool may_be_half = true;
  bool bounds_output = false;
  bool stops_gradient = false;
  bool takes_integers = false;  ///< Its input is int32, and its output fp32.
};

/// The op that computes `term`. Its inputs are broadcast.
OpPtr formula_op(std::string name, const Term& term, FormulaOptions options = {});

/// The shape that NumPy's rules give. Throws InputError, which names the op, if there is none.
Shape broadcast_shape(const TensorTypes& inputs, const std::string& op);

/// Whether one kernel can broadcast these inputs to `shape`.
bool can_broadcast(const TensorTypes& inputs, const Shape& shape);

/// Emits the kernel that computes the node's outputs, which have one shape.
void emit_terms(Lowering& at, const Terms& outputs);

/// Gives input `i` its gradient from one in the output's shape, by summing what was broadcast.
void give_unbroadcast(Backward& backward, size_t i, ValueId gradient);

}  // namespace convoy::ops
