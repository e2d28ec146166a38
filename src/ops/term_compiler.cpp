// From terms to the instructions of kernels::Formula, and to text.
#include <array>
#include <bit>
#include <map>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/base/text.h"
#include "convoy/ops/term.h"

namespace convoy::ops {
namespace {

/// Terms as a list in which each distinct value occurs once, after its operands.
struct ValueList {
  struct Entry {
    Term term;
    std::vector<size_t> operands;
    int uses = 0;  ///< As an operand or as an output.
  };

  explicit ValueList(const Terms& roots) {
    std::map<const void*, size_t> places;
    std::map<std::tuple<Term::Kind, uint32_t, size_t, Opcode, std::vector<size_t>>, size_t> known;
    const auto place_of = [&](const Term& term) { return places.at(term.identity()); };
    for (const Term& part : parts_of(roots)) {
      const std::vector<size_t> operands = transformed(part.operands(), place_of);
      const auto [found, is_new] =
          known.emplace(std::tuple(part.kind(), std::bit_cast<uint32_t>(part.constant()),
                                   part.input_number(), part.opcode(), operands),
                        entries.size());
      places[part.identity()] = found->second;
      if (!is_new) continue;
      entries.push_back({part, operands});
      for (const size_t operand : operands) ++entries[operand].uses;
    }
    outputs = transformed(roots, place_of);
    for (const size_t output : outputs) ++entries[output].uses;
  }

  std::vector<Entry> entries;
  std::vector<size_t> outputs;
};

class TermCompiler {
 public:
  /// The first output comes last, so that its store can follow at once.
  TermCompiler(const Terms& outputs, size_t input_count)
      : values_({outputs.rbegin(), outputs.rend()}),
        input_count_(input_count),
        sources_(values_.entries.size(), kernels::accumulator) {}

  std::optional<kernels::Formula> compile() {
    if (input_count_ > kernels::formula_registers ||
        input_count_ + values_.outputs.size() > kernels::most_formula_tensors || !place_leaves()) {
      return std::nullopt;
    }
    schedule();
    if (steps_.size() > kernels::most_formula_instructions) return std::nullopt;
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (!encode(i)) return std::nullopt;
    }
    formula_.input_count = static_cast<uint8_t>(input_count_);
    formula_.instruction_count = static_cast<uint8_t>(steps_.size());
    return formula_;
  }

 private:
  struct Step {
    Opcode opcode;
    std::vector<size_t> operands;
    size_t target;  ///< The value that it computes, or the tensor that it stores to.
  };

  bool place_leaves() {
    int constants = 0;
    for (size_t i = 0; i < sources_.size(); ++i) {
      const Term& term = values_.entries[i].term;
      if (term.kind() == Term::Kind::input) {
        sources_[i] = static_cast<int>(term.input_number());
        is_taken_.at(term.input_number()) = true;
      } else if (term.kind() == Term::Kind::constant) {
        if (constants == kernels::most_formula_constants) return false;
        formula_.constants[constants] = term.constant();
        sources_[i] = kernels::first_constant + constants++;
      }
    }
    return true;
  }

  void schedule() {
    const std::vector<size_t>& outputs = values_.outputs;
    const auto add_store = [&](size_t k) {
      steps_.push_back({Opcode::store, {outputs[k]}, input_count_ + outputs.size() - 1 - k});
    };
    for (size_t i = 0; i < sources_.size(); ++i) {
      const ValueList::Entry& value = values_.entries[i];
      if (value.term.kind() == Term::Kind::call) {
        steps_.push_back({value.term.opcode(), value.operands, i});
      }
      for (size_t k = 0; k + 1 < outputs.size(); ++k) {
        if (outputs[k] == i) add_store(k);
      }
    }
    add_store(outputs.size() - 1);
  }

  /// Whether the result of a step is read after the next step that replaces the accumulator.
  bool needs_register(size_t index) const {
    const size_t value = steps_[index].target;
    int64_t uses = values_.entries[value].uses;
    for (size_t i = index + 1; i < steps_.size(); ++i) {
      uses -= std::ranges::count(steps_[i].operands, value);
      if (steps_[i].opcode != Opcode::store) break;
    }
    return uses > 0;
  }

  /// Returns where a value lies, and frees its register if this is its last use.
  uint8_t take(size_t value) {
    const int source = sources_[value];
    const bool is_last = --values_.entries[value].uses == 0;
    if (is_last && source < kernels::formula_registers) is_taken_.at(source) = false;
    return static_cast<uint8_t>(value == accumulated_ ? kernels::accumulator : source);
  }

  /// Returns false if the registers do not suffice.
  bool encode(size_t index) {
    const Step& step = steps_[index];
    std::vector<uint8_t> from;
    for (const size_t operand : step.operands) from.push_back(take(operand));
    from.resize(3);
    int keep = kernels::accumulator;
    if (step.opcode == Opcode::store) {
      from[1] = static_cast<uint8_t>(step.target);
    } else {
      if (needs_register(index)) {
        auto* const free = std::ranges::find(is_taken_, false);
        if (free == is_taken_.end()) return false;
        *free = true;
        keep = static_cast<int>(free - is_taken_.begin());
      }
      sources_[step.target] = keep;
      accumulated_ = step.target;
    }
    formula_.instructions[index] = {step.opcode, from[0], from[1], from[2],
                                    static_cast<uint8_t>(keep)};
    return true;
  }

  ValueList values_;
  size_t input_count_;
  std::vector<int> sources_;  // for each value
  std::vector<Step> steps_;
  std::array<bool, kernels::formula_registers> is_taken_{};
  std::optional<size_t> accumulated_;
  kernels::Formula formula_{};
};

/// A function's name, or an operator's sign.
const std::string& spelling_of(Opcode opcode) {
  static const std::vector<std::string> spellings = split(
      "+ - * / maximum minimum < <= == != where negate abs floor sqrt exp log sin cos erf tanh "
      "sigmoid softplus gelu gelu_slope gelu_tanh gelu_tanh_slope silu silu_slope bf16 fp16",
      ' ');
  ensure(spellings.size() == static_cast<size_t>(Opcode::store), "each opcode has a spelling");
  return spellings.at(static_cast<size_t>(opcode));
}

struct TermText {
  std::string text;
  bool is_infix = false;

  std::string enclosed() const { return is_infix ? fmt::format("({})", text) : text; }
};

TermText text_of(const Term& term, const std::vector<TermText>& operands) {
  if (term.kind() == Term::Kind::constant) return {fmt::format("{:g}", term.constant())};
  if (term.kind() == Term::Kind::input) return {{static_cast<char>('a' + term.input_number())}};
  const std::string& spelling = spelling_of(term.opcode());
  if (spelling[0] >= 'a') {
    return {fmt::format("{}({})", spelling, join(transformed(operands, &TermText::text)))};
  }
  return {fmt::format("{} {} {}", operands[0].enclosed(), spelling, operands[1].enclosed()), true};
}

}  // namespace

std::optional<kernels::Formula> compile(const Terms& outputs, size_t input_count) {
  return TermCompiler(outputs, input_count).compile();
}

std::string format_terms(const Terms& outputs) {
  const ValueList values(outputs);
  std::vector<TermText> texts;
  std::vector<std::string> statements;
  for (const ValueList::Entry& value : values.entries) {
    TermText made =
        text_of(value.term, transformed(value.operands, [&](size_t i) { return texts[i]; }));
    if (value.uses > 1 && value.term.kind() == Term::Kind::call) {
      const std::string name = fmt::format("t{}", statements.size() + 1);
      statements.push_back(fmt::format("{} = {}", name, made.text));
      made = {name};
    }
    texts.push_back(std::move(made));
  }
  statements.push_back(join(transformed(values.outputs, [&](size_t i) { return texts[i].text; })));
  return join(statements, "; ");
}

}  // namespace convoy::ops
