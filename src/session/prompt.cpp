#include "convoy/session/prompt.h"

#include <unordered_map>

#include "convoy/base/error.h"

namespace convoy {
namespace {

/// As `convert` would cut it.
std::vector<std::string> pieces_of(const std::string& text, bool by_word) {
  std::vector<std::string> pieces;
  bool is_open = false;
  for (const char byte : text) {
    const bool is_space = by_word && contains(" \t\r\n\f\v", {&byte, 1});
    const bool continues = by_word ? is_open : (byte & 0xc0) == 0x80 && is_open;
    if (!is_space && !continues) pieces.emplace_back();
    if (!is_space) pieces.back() += byte;
    if (is_space && byte == '\n') pieces.emplace_back(end_of_line_token);
    is_open = !is_space;
  }
  return pieces;
}

}  // namespace

std::vector<int32_t> tokens_of(const std::string& prompt, const Vocabulary& vocabulary) {
  std::unordered_map<std::string_view, int32_t> numbers;
  for (const std::string& token : vocabulary.tokens) numbers.emplace(token, numbers.size());
  std::vector<int32_t> tokens;
  for (const std::string& piece : pieces_of(prompt, vocabulary.by_word)) {
    const auto found =
        numbers.find(numbers.contains(piece) ? std::string_view(piece) : unknown_token);
    if (found == numbers.end())
      throw InputError("--prompt has '{}', which the text never does", piece);
    tokens.push_back(found->second);
  }
  const auto start = numbers.find(vocabulary.by_word ? end_of_line_token : "\n");
  if (tokens.empty()) tokens.push_back(start != numbers.end() ? start->second : 0);
  return tokens;
}

void append_tokens(std::string& text, const std::vector<int32_t>& numbers,
                   const Vocabulary& vocabulary) {
  for (const int32_t number : numbers) {
    const std::string& token = vocabulary.tokens.at(number);
    const bool ends_line = vocabulary.by_word && token == end_of_line_token;
    if (vocabulary.by_word && !ends_line && !text.empty() && text.back() != '\n') text += ' ';
    text += ends_line ? "\n" : token;
  }
}

}  // namespace convoy
