// Elementwise ops by their terms, so that a new function needs no row.
#include <numbers>

#include "call.h"
#include "convoy/base/error.h"
#include "convoy/ops/term.h"

namespace convoy::onnx {
namespace {

using ops::Opcode;

// Opset 17 has no Gelu. These are the forms that runtimes recognise, and fuse again.

Tensor gelu_by_erf(const Tensor& x) {
  return x * (map("Erf", {x / scalar(*x.draft, std::numbers::sqrt2_v<float>)}) + 1) * 0.5F;
}

Tensor gelu_by_tanh(const Tensor& x) {
  constexpr float root_of_two_over_pi = 0.7978845608F;
  const Tensor inner = (x + map("Pow", {x, scalar(*x.draft, 3)}) * 0.044715F) * root_of_two_over_pi;
  return x * 0.5F * (map("Tanh", {inner}) + 1);
}

/// Terms have comparisons as 0 and 1, but they stay booleans here until a number is needed.
Tensor apply_opcode(const ops::Term& term, const Tensors& operands) {
  static const std::map<Opcode, const char*> same_in_onnx{
      {Opcode::add, "Add"},          {Opcode::subtract, "Sub"},
      {Opcode::multiply, "Mul"},     {Opcode::divide, "Div"},
      {Opcode::maximum, "Max"},      {Opcode::minimum, "Min"},
      {Opcode::less, "Less"},        {Opcode::less_equal, "LessOrEqual"},
      {Opcode::equal, "Equal"},      {Opcode::negate, "Neg"},
      {Opcode::abs, "Abs"},          {Opcode::floor, "Floor"},
      {Opcode::sqrt, "Sqrt"},        {Opcode::exp, "Exp"},
      {Opcode::log, "Log"},          {Opcode::sin, "Sin"},
      {Opcode::cos, "Cos"},          {Opcode::erf, "Erf"},
      {Opcode::tanh, "Tanh"},        {Opcode::sigmoid, "Sigmoid"},
      {Opcode::softplus, "Softplus"}};
  const Opcode opcode = term.opcode();
  if (opcode == Opcode::where) {
    return map("Where", {cast(operands[0], Type::boolean), cast(operands[1], Type::f32),
                         cast(operands[2], Type::f32)});
  }
  const Tensors x = transformed(operands, [](const Tensor& each) { return cast(each, Type::f32); });
  if (same_in_onnx.contains(opcode)) return map(same_in_onnx.at(opcode), x);
  switch (opcode) {
    case Opcode::not_equal:
      return map("Not", {map("Equal", x)});
    case Opcode::gelu:
      return gelu_by_erf(x[0]);
    case Opcode::gelu_tanh:
      return gelu_by_tanh(x[0]);
    case Opcode::silu:
      return x[0] * map("Sigmoid", x);
    default:
      throw InputError("{} has no translation", ops::format_terms({term}));
  }
}

}  // namespace

Tensor translate_formula(Call& call) {
  call.ignore_attributes();  // The term holds them.
  const Tensors inputs = call.inputs();
  const ops::Term root = ops::term_of(*call.node.op).value();
  std::map<const void*, Tensor> tensors;
  const auto tensor_of_term = [&](const ops::Term& term) { return tensors.at(term.identity()); };
  for (const ops::Term& part : ops::parts_of({root})) {
    Tensor& result = tensors[part.identity()];
    if (part.kind() == ops::Term::Kind::constant) {
      result = scalar(call.draft, part.constant());
    } else if (part.kind() == ops::Term::Kind::input) {
      result = inputs.at(part.input_number());
    } else {
      result = apply_opcode(part, transformed(part.operands(), tensor_of_term));
    }
  }
  return expand(tensor_of_term(root), call.output_shape());
}

}  // namespace convoy::onnx
