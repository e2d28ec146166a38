// How a prompt is written out before its response. `convert` and `sample` both go by this, so a
// model is asked in the way that it was trained.
#pragma once

#include <string>
#include <string_view>

#include "convoy/base/text.h"

namespace convoy {

constexpr const char* prompt_placeholder = "{prompt}";
constexpr const char* default_prompt_template = "{prompt}\n";

/// The text that a response continues: the template, with the prompt in its place. A record's
/// `input`, if it has one, follows its prompt after an empty line. Give the result to
/// Tokenizer::encode_prompt(), since a response is always encoded apart from it.
inline std::string lay_out_prompt(std::string_view prompt_template, std::string_view prompt,
                                  std::string_view input = {}) {
  const std::string whole = fmt::format("{}{}{}", prompt, input.empty() ? "" : "\n\n", input);
  return replace_all(prompt_template, prompt_placeholder, whole);
}

}  // namespace convoy
