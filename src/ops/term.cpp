#include "convoy/ops/term.h"

#include <map>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"

namespace convoy::ops {
namespace {

void add_parts(const Term& term, std::set<const void*>& seen, Terms& parts) {
  if (!seen.insert(term.identity()).second) return;
  for (const Term& operand : term.operands()) add_parts(operand, seen, parts);
  parts.push_back(term);
}

/// The winner takes the gradient, and at a tie each takes half, as in PyTorch.
Term share_of_winner(const Term& own, const Term& other, const Term& loses, const Term& dy) {
  return where(loses, 0, where(call(Opcode::equal, own, other), dy * 0.5F, dy));
}

/// The chain rule: what the call `term`, whose value is y, passes to its operand `i`.
std::optional<Term> pass_back(const Term& term, size_t i, const Term& y, const Term& dy) {
  const Terms& operands = term.operands();
  const Term& x = operands[i];
  const Term& other = operands[i == 0 ? operands.size() - 1 : 0];
  // clang-format off
  switch (term.opcode()) {
    case Opcode::add: return dy;
    case Opcode::subtract: return i == 0 ? dy : -dy;
    case Opcode::multiply: return dy * other;
    case Opcode::divide: return i == 0 ? dy / other : -dy * (other / x / x);
    case Opcode::maximum: return share_of_winner(x, other, x < other, dy);
    case Opcode::minimum: return share_of_winner(x, other, x > other, dy);
    case Opcode::less: case Opcode::less_equal: case Opcode::equal: case Opcode::not_equal:
    case Opcode::floor:
      return std::nullopt;
    case Opcode::where:
      if (i == 0) return std::nullopt;
      return i == 1 ? where(other, dy, 0) : where(other, 0, dy);
    case Opcode::negate: return -dy;
    case Opcode::abs: return dy * ((x > 0) - (x < 0));
    case Opcode::sqrt: return dy / (y + y);
    case Opcode::exp: return dy * y;
    case Opcode::log: return dy / x;
    case Opcode::sin: return dy * call(Opcode::cos, x);
    case Opcode::cos: return -dy * call(Opcode::sin, x);
    case Opcode::erf: return dy * (call(Opcode::exp, -x * x) * 1.12837917F);
    case Opcode::tanh: return dy * (1 - y * y);
    case Opcode::sigmoid: return dy * (1 - y) * y;
    case Opcode::softplus: return dy * call(Opcode::sigmoid, x);
    case Opcode::gelu: return dy * call(Opcode::gelu_slope, x);
    case Opcode::gelu_tanh: return dy * call(Opcode::gelu_tanh_slope, x);
    case Opcode::silu: return dy * call(Opcode::silu_slope, x);
    default: throw Error("internal error, please report it: {} has no gradient", format_terms({term}));
  }
  // clang-format on
}

}  // namespace

Term::Term(float constant) : Term(Parts{.kind = Kind::constant, .constant = constant}) {}

Term::Term(Opcode opcode, Terms operands)
    : Term(Parts{.kind = Kind::call, .opcode = opcode, .operands = std::move(operands)}) {}

Term Term::input(size_t number) {
  return Term(Parts{.kind = Kind::input, .input = number});
}

Terms parts_of(const Terms& roots) {
  std::set<const void*> seen;
  Terms parts;
  for (const Term& root : roots) add_parts(root, seen, parts);
  return parts;
}

Term substitute(const Term& term, const Terms& inputs) {
  std::map<const void*, Term> replaced;
  const auto replacement = [&](const Term& part) { return replaced.at(part.identity()); };
  for (const Term& part : parts_of({term})) {
    Term made = part;
    if (part.kind() == Term::Kind::input) made = inputs.at(part.input_number());
    if (part.kind() == Term::Kind::call) {
      made = Term(part.opcode(), transformed(part.operands(), replacement));
    }
    replaced.emplace(part.identity(), made);
  }
  return replacement(term);
}

std::optional<Term> gradient_of(const Term& y, size_t number, const Term& saved_y, const Term& dy) {
  const auto accumulate = [](std::optional<Term>& total, const std::optional<Term>& more) {
    if (more) total = total ? *total + *more : *more;
  };
  std::map<const void*, std::optional<Term>> gradients{{y.identity(), dy}};
  std::optional<Term> result;
  const Terms parts = parts_of({y});
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    const std::optional<Term> gradient = gradients[part->identity()];
    if (!gradient) continue;
    if (part->kind() == Term::Kind::input && part->input_number() == number) {
      accumulate(result, gradient);
    }
    const Term& value = part->identity() == y.identity() ? saved_y : *part;
    for (size_t i = 0; i < part->operands().size(); ++i) {
      accumulate(gradients[part->operands()[i].identity()], pass_back(*part, i, value, *gradient));
    }
  }
  return result;
}

}  // namespace convoy::ops
