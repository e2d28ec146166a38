#include "symbols.h"

#include <cmath>

#include "tensor_parts.h"

namespace convoy::aten {
namespace {

using Kind = pt2::Argument::Kind;

struct Arithmetic {
  std::function<double(double, double)> compute;
  std::optional<Kind> kind;  ///< By default it is real if an operand is, and else an integer.
};

/// By the last part of the op's name, since PyTorch spells the modules in several ways.
const std::map<std::string, Arithmetic>& arithmetic() {
  static const std::map<std::string, Arithmetic> table{
      {"add", {std::plus()}},
      {"sub", {std::minus()}},
      {"mul", {std::multiplies()}},
      {"truediv", {std::divides(), Kind::real}},
      {"floordiv", {[](double a, double b) { return std::floor(a / b); }}},
      {"mod", {[](double a, double b) { return a - b * std::floor(a / b); }}},
      {"pow", {[](double a, double b) { return std::pow(a, b); }}},
      {"lshift", {[](double a, double b) { return a * std::exp2(b); }}},
      {"rshift", {[](double a, double b) { return std::floor(a / std::exp2(b)); }}},
      {"neg", {[](double a, double) { return -a; }}},
      {"pos", {[](double a, double) { return a; }}},
      {"abs", {[](double a, double) { return std::abs(a); }}},
      {"sym_max", {[](double a, double b) { return std::max(a, b); }}},
      {"sym_min", {[](double a, double b) { return std::min(a, b); }}},
      {"sym_float", {[](double a, double) { return a; }, Kind::real}},
      {"sym_sqrt", {[](double a, double) { return std::sqrt(a); }, Kind::real}},
      {"_sym_sqrt", {[](double a, double) { return std::sqrt(a); }, Kind::real}},
      {"sym_int", {[](double a, double) { return std::trunc(a); }, Kind::integer}},
      {"trunc", {[](double a, double) { return std::trunc(a); }, Kind::integer}},
      {"floor", {[](double a, double) { return std::floor(a); }, Kind::integer}},
      {"ceil", {[](double a, double) { return std::ceil(a); }, Kind::integer}},
      {"eq", {std::equal_to(), Kind::boolean}},
      {"ne", {std::not_equal_to(), Kind::boolean}},
      {"lt", {std::less(), Kind::boolean}},
      {"le", {std::less_equal(), Kind::boolean}},
      {"gt", {std::greater(), Kind::boolean}},
      {"ge", {std::greater_equal(), Kind::boolean}},
      {"and_", {std::logical_and(), Kind::boolean}},
      {"or_", {std::logical_or(), Kind::boolean}},
      {"sym_not", {[](double a, double) { return a == 0; }, Kind::boolean}}};
  return table;
}

pt2::Argument number_of(double number, Kind kind) {
  if (kind == Kind::real) return {.kind = kind, .real = number};
  if (!(std::abs(number) <= 0x1p53) || number != std::floor(number)) {
    throw InputError("it gives {}, which is no size", number);
  }
  return {.kind = kind, .integer = static_cast<int64_t>(number)};
}

/// Returns null for a number that is known only when the program runs.
const pt2::Argument* known(const Memory& memory, const pt2::Argument& argument) {
  return argument.kind == Kind::value ? memory.number(argument.text) : &argument;
}

Tensor computed_number(Memory& memory, const pt2::Node& node, const std::string& function) {
  const Tensors x = transformed(node.inputs, [&](const pt2::NamedArgument& input) {
    const pt2::Argument* number = known(memory, input.value);
    return number != nullptr ? tensor_in(*number) : memory.read(input.value.text);
  });
  if (function == "add") return x[0] + x.back();
  if (function == "sub") return x[0] - x.back();
  if (function == "mul") return x[0] * x.back();
  if (function == "truediv") return x[0] / x.back();
  if (function == "sym_float") return to(x[0], Scalar::real);
  throw InputError("it computes with a number from Tensor.item(); keep that a tensor");
}

void compute_arithmetic(Memory& memory, const pt2::Node& node, const std::string& function,
                        const std::string& result) {
  const pt2::Argument* a = known(memory, node.inputs.front().value);
  const pt2::Argument* b = known(memory, node.inputs.back().value);
  if (a == nullptr || b == nullptr) {
    // It often serves only an assertion, and so must not fail before it is read.
    try {
      memory.define(result, computed_number(memory, node, function));
    } catch (const InputError& error) {
      memory.define(result, [error]() -> Tensor { throw error; });
    }
    return;
  }
  const Arithmetic& row = arithmetic().at(function);
  const bool is_real = a->kind == Kind::real || b->kind == Kind::real;
  memory.define_number(result, number_of(row.compute(number_in(*a), number_in(*b)),
                                         row.kind.value_or(is_real ? Kind::real : Kind::integer)));
}

void take_item(Memory& memory, const pt2::Node& node, const std::string& result) {
  const Tensor x = reshape(memory.read(first_value(node)), {});
  if (!x.is_constant()) return memory.define(result, detach(x));
  const Kind whole = x.scalar() == Scalar::boolean ? Kind::boolean : Kind::integer;
  memory.define_number(result,
                       number_of(x.values()[0], x.scalar() == Scalar::real ? Kind::real : whole));
}

}  // namespace

bool compute_number(Memory& memory, const pt2::Node& node) {
  if (node.inputs.empty()) return false;
  const pt2::Argument* first = known(memory, node.inputs[0].value);
  if (node.op == "_assert_scalar") {
    if (first == nullptr || number_in(*first) != 0) return true;
    throw InputError("the export's assertion fails: {}", node.inputs.back().value.text);
  }
  const std::vector<std::string> results = values_made_by(node);
  if (results.size() != 1) return false;
  const size_t dot = node.op.rfind('.');
  const bool is_pythons = node.op.starts_with("_operator.") || node.op.starts_with("torch.") ||
                          node.op.starts_with("math.");
  if (is_pythons && arithmetic().contains(node.op.substr(dot + 1)) && node.inputs.size() <= 2) {
    compute_arithmetic(memory, node, node.op.substr(dot + 1), results[0]);
  } else if (node.op == same_op && first != nullptr) {
    memory.define_number(results[0], *first);
  } else if (node.op == "sym_size") {
    const int64_t size = memory.read(first_value(node)).size(node.inputs.back().value.integer);
    memory.define_number(results[0], integer_argument(size));
  } else if (node.op == "sym_numel") {
    memory.define_number(results[0], integer_argument(memory.read(first_value(node)).elements()));
  } else if (node.op == "item" || node.op == "_local_scalar_dense") {
    take_item(memory, node, results[0]);
  } else {
    return false;
  }
  return true;
}

double number_in(const pt2::Argument& number) {
  if (number.kind == Kind::real) return number.real;
  if (number.kind == Kind::integer || number.kind == Kind::boolean) {
    return static_cast<double>(number.integer);
  }
  throw InputError("it needs a number, but was given {}",
                   number.text.empty() ? "none" : number.text);
}

Tensor tensor_in(const pt2::Argument& number) {
  const Scalar whole = number.kind == Kind::boolean ? Scalar::boolean : Scalar::integer;
  return {number_in(number), number.kind == Kind::real ? Scalar::real : whole};
}

}  // namespace convoy::aten
