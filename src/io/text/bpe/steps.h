// What the parts of a tokenizer.json have in common. Failures throw InputError.
#pragma once

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/tree.h"

namespace convoy::bpe {

/// `what` names a part or an option, as in "the model Unigram".
[[noreturn]] inline void refuse(const std::string& what) {
  throw InputError(
      "{} is not supported; use a byte-level BPE tokenizer, such as that of GPT-2, SmolLM2, Llama "
      "3 or Qwen2",
      what);
}

inline bool flag_of(const Tree& table, std::string_view key, bool fallback = false) {
  const Tree& value = table.get(key);
  return value.is(Tree::Kind::null) ? fallback : value.boolean();
}

/// The steps of a `part`, which is null, one step, or a Sequence that lists parts under `key`.
inline std::vector<const Tree*> steps_of(const Tree& part, std::string_view key) {
  if (part.is(Tree::Kind::null)) return {};
  if (part.at("type").text() != "Sequence") return {&part};
  std::vector<const Tree*> steps;
  for (const Tree& inner : part.at(key).items()) append(steps, steps_of(inner, key));
  if (std::ssize(steps) <= input_limit::tokenizer_steps) return steps;
  throw InputError("its {} are over the limit of {}", key, input_limit::tokenizer_steps);
}

}  // namespace convoy::bpe
