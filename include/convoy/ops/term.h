// Expressions over the elements of tensors, which elementwise ops are written in.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "convoy/graph/op.h"
#include "convoy/kernels/formula.h"

namespace convoy::ops {

using kernels::Opcode;

class Term;
using Terms = std::vector<Term>;

/// An immutable expression. Copies share their parts.
class Term {
 public:
  enum class Kind { constant, input, call };

  Term(float constant);
  Term(Opcode opcode, Terms operands);
  /// The element of an op's input `number`.
  static Term input(size_t number);

  Kind kind() const { return parts_->kind; }
  float constant() const { return parts_->constant; }
  size_t input_number() const { return parts_->input; }
  Opcode opcode() const { return parts_->opcode; }
  const Terms& operands() const { return parts_->operands; }
  /// Copies of a term have the same identity, and terms that were written twice do not.
  const void* identity() const { return parts_.get(); }

  friend Term operator-(const Term& a) { return {Opcode::negate, {a}}; }
  friend Term operator+(const Term& a, const Term& b) { return {Opcode::add, {a, b}}; }
  friend Term operator-(const Term& a, const Term& b) { return {Opcode::subtract, {a, b}}; }
  friend Term operator*(const Term& a, const Term& b) { return {Opcode::multiply, {a, b}}; }
  friend Term operator/(const Term& a, const Term& b) { return {Opcode::divide, {a, b}}; }
  friend Term operator<(const Term& a, const Term& b) { return {Opcode::less, {a, b}}; }
  friend Term operator>(const Term& a, const Term& b) { return {Opcode::less, {b, a}}; }
  friend Term where(const Term& condition, const Term& a, const Term& b) {
    return {Opcode::where, {condition, a, b}};
  }

 private:
  struct Parts {
    Kind kind;
    float constant = 0;
    size_t input = 0;
    Opcode opcode{};
    Terms operands;
  };

  explicit Term(Parts parts) : parts_(std::make_shared<Parts>(std::move(parts))) {}

  std::shared_ptr<const Parts> parts_;
};

/// opcode(operands...).
template <class... Operands>
Term call(Opcode opcode, const Operands&... operands) {
  return {opcode, Terms{operands...}};
}

/// What an elementwise op computes from its inputs, or nothing for any other op.
std::optional<Term> term_of(const Op& op);

/// The terms that `roots` are made of, each once, and each after its operands.
Terms parts_of(const Terms& roots);

/// `term` with inputs[k] in place of its input k.
Term substitute(const Term& term, const Terms& inputs);

/// The gradient that `y` passes to its input `number`, or nothing if that is zero everywhere.
/// `dy` is its own. Where a slope follows from y's value, it takes that from `saved_y`.
std::optional<Term> gradient_of(const Term& y, size_t number, const Term& saved_y, const Term& dy);

/// The kernel that computes `outputs` from so many inputs, still without its tensors and its grid.
/// It stores the first output last. Returns nothing if they exceed one of the kernel's limits.
std::optional<kernels::Formula> compile(const Terms& outputs, size_t input_count);

/// As in "t1 = a + b; t1 * gelu(t1)", where a, b and so on are the inputs.
std::string format_terms(const Terms& outputs);

}  // namespace convoy::ops
