// Computes elementwise ops on the host, through their terms and the kernels' own functions.
#include <cmath>
#include <map>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/ops/elementwise.h"
#include "formula.h"

namespace convoy::ops {
namespace {

using Column = std::vector<double>;

/// Returns nothing for a function whose results are not whole for whole operands.
std::optional<double> exact_result(Opcode opcode, double a, double b, double c) {
  // clang-format off
  switch (opcode) {
    case Opcode::add: return a + b;
    case Opcode::subtract: return a - b;
    case Opcode::multiply: return a * b;
    case Opcode::divide: return a / b;  // It is exact once it has been rounded down.
    case Opcode::maximum: return std::max(a, b);
    case Opcode::minimum: return std::min(a, b);
    case Opcode::less: return a < b;
    case Opcode::less_equal: return a <= b;
    case Opcode::equal: return a == b;
    case Opcode::not_equal: return a != b;
    case Opcode::where: return a != 0 ? b : c;
    case Opcode::negate: return -a;
    case Opcode::abs: return std::abs(a);
    case Opcode::floor: return std::floor(a);
    default: return std::nullopt;
  }
  // clang-format on
}

/// `a`, `b` and `c` have one length, and those that the function does not take may hold anything.
Column apply_opcode(Opcode opcode, const Column& a, const Column& b, const Column& c,
                    bool is_exact) {
  Column y(a.size());
  if (is_exact && exact_result(opcode, 1, 1, 1)) {
    for (size_t i = 0; i < y.size(); ++i) y[i] = exact_result(opcode, a[i], b[i], c[i]).value_or(0);
    return y;
  }
  kernels::with_function<float>(opcode, [&]<class F>(const F& function) {
    for (size_t i = 0; i < y.size(); ++i) {
      const auto at = [i](const Column& x) { return static_cast<float>(x[i]); };
      if constexpr (std::is_invocable_v<F, float>) {
        y[i] = function(at(a));
      } else if constexpr (std::is_invocable_v<F, float, float>) {
        y[i] = function(at(a), at(b));
      } else {
        y[i] = function(at(a), at(b), at(c));
      }
    }
  });
  return y;
}

}  // namespace

std::vector<double> evaluate(const Op& op, const std::vector<Column>& inputs, bool is_exact) {
  const auto* elementwise = dynamic_cast<const ElementwiseOp*>(&op);
  ensure(elementwise != nullptr, "only an elementwise op is computed on the host");
  const Term term = elementwise->term();
  std::map<const void*, Column> columns;
  for (const Term& part : parts_of({term})) {
    const auto operand = [&](size_t i) -> const Column& {
      return columns.at(part.operands()[std::min(i, part.operands().size() - 1)].identity());
    };
    Column& y = columns[part.identity()];
    if (part.kind() == Term::Kind::constant) {
      y.assign(inputs.at(0).size(), part.constant());
    } else if (part.kind() == Term::Kind::input) {
      y = inputs.at(part.input_number());
    } else {
      y = apply_opcode(part.opcode(), operand(0), operand(1), operand(2), is_exact);
    }
  }
  return std::move(columns.at(term.identity()));
}

}  // namespace convoy::ops
