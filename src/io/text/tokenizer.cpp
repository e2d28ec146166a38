#include "convoy/io/text/tokenizer.h"

#include <algorithm>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"

namespace convoy {
namespace {

constexpr const char* end_of_line_token = "<eos>";
constexpr const char* unknown_token = "<unk>";
constexpr const char* end_of_record_token = "<end>";
constexpr std::string_view blanks_between_words = " \t\r\n\f\v";

void check_word_length(std::string_view word) {
  if (std::ssize(word) <= input_limit::word_bytes) return;
  throw InputError(
      "a word is over the limit of {}; put blanks between words, or give --tokens char",
      format_bytes(input_limit::word_bytes));
}

/// Cuts UTF-8 text into characters or words, and calls use() with each.
template <class Use>
void visit_pieces(std::string_view text, bool by_word, const Use& use) {
  std::string open;
  const auto close = [&] {
    if (!open.empty()) use(open);
    open.clear();
  };
  for (const char byte : text) {
    const bool is_blank = by_word && contains(blanks_between_words, {&byte, 1});
    const bool starts_character = (byte & 0xc0) != 0x80;
    if (by_word ? is_blank : starts_character) close();
    if (!is_blank) open += byte;
    if (by_word && byte == '\n') use(end_of_line_token);
    check_word_length(open);
  }
  close();
}

/// Calls use() with passages of whole characters or words. Among words, the last line ends with a
/// line break even if the file has none there.
void visit_passages(TextReader& document, bool by_word,
                    const std::function<void(std::string)>& use) {
  std::string rest;
  char last = '\n';
  for (std::string text; !(text = document.next()).empty(); last = text.back()) {
    rest += text;
    const size_t whole = by_word ? rest.find_last_of(blanks_between_words) + 1 : rest.size();
    use(rest.substr(0, whole));
    rest.erase(0, whole);
    check_word_length(rest);
  }
  if (by_word && last != '\n') use(rest + '\n');
}

class ListTokenizer final : public Tokenizer {
 public:
  explicit ListTokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
    for (int32_t i = 0; i < std::ssize(vocabulary_.tokens) - (vocabulary_.has_end ? 1 : 0); ++i)
      numbers_.emplace(vocabulary_.tokens[i], i);
  }

  std::vector<int32_t> encode(std::string_view text) const override {
    std::vector<int32_t> tokens;
    visit_pieces(text, vocabulary_.by_word,
                 [&](const std::string& piece) { tokens.push_back(number_of(piece)); });
    return tokens;
  }

  void cut_into_passages(TextReader& document, size_t /*wanted_bytes*/,
                         const std::function<void(std::string)>& use) const override {
    visit_passages(document, vocabulary_.by_word, use);
  }

  std::vector<int32_t> encode_prompt(std::string_view prompt) const override {
    std::vector<int32_t> tokens = encode(prompt);
    if (!tokens.empty()) return tokens;
    const auto line_end = numbers_.find(vocabulary_.by_word ? end_of_line_token : "\n");
    return {end_token().value_or(line_end != numbers_.end() ? line_end->second : 0)};
  }

  std::optional<int32_t> end_token() const override {
    return vocabulary_.has_end ? std::optional(static_cast<int32_t>(size() - 1)) : std::nullopt;
  }

  void decode(std::span<const int32_t> tokens, std::string& text) const override {
    for (const int32_t number : tokens) {
      const std::string& token = vocabulary_.tokens.at(number);
      const bool ends_line = vocabulary_.by_word && token == end_of_line_token;
      if (vocabulary_.by_word && !ends_line && !text.empty() && text.back() != '\n') text += ' ';
      text += ends_line ? "\n" : token;
    }
  }

  int64_t size() const override { return std::ssize(vocabulary_.tokens); }

 private:
  int32_t number_of(const std::string& piece) const {
    auto found = numbers_.find(piece);
    if (found == numbers_.end()) found = numbers_.find(unknown_token);
    if (found != numbers_.end()) return found->second;
    throw InputError("'{}' is not in the vocabulary of the training text", piece);
  }

  Vocabulary vocabulary_;
  std::unordered_map<std::string_view, int32_t> numbers_;  // The keys lie in the vocabulary.
};

}  // namespace

std::unique_ptr<Tokenizer> make_tokenizer(Vocabulary vocabulary) {
  return std::make_unique<ListTokenizer>(std::move(vocabulary));
}

int64_t VocabularyBuilder::add(TextReader& document) {
  int64_t tokens = 0;
  const auto count = [&](const std::string& piece) {
    ++counts_[piece];
    ++tokens;
  };
  visit_passages(document, by_word_,
                 [&](const std::string& passage) { visit_pieces(passage, by_word_, count); });
  return tokens;
}

void VocabularyBuilder::add_field(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    throw InputError("it has \\u0000, which no list of tokens can hold; remove that character");
  }
  has_records_ = true;
  visit_pieces(text, by_word_, [&](const std::string& piece) { ++counts_[piece]; });
}

Vocabulary VocabularyBuilder::build(int64_t limit) && {
  if (has_records_ && limit > 0) --limit;
  const bool is_cut = limit > 0 && std::ssize(counts_) > limit;
  if (is_cut) counts_.erase(unknown_token);
  auto ranked = transformed(std::exchange(counts_, {}), [](const auto& entry) {
    return std::pair(-entry.second, entry.first);
  });
  std::ranges::sort(ranked);
  if (is_cut) {
    log_warning("the {} rarest tokens become {}", std::ssize(ranked) - limit + 1, unknown_token);
    ranked.resize(limit - 1);
  }
  Vocabulary vocabulary{.by_word = by_word_, .has_end = has_records_};
  vocabulary.tokens.reserve(ranked.size() + 2);
  for (const auto& [rank, token] : ranked) vocabulary.tokens.push_back(token);
  if (!by_word_) std::ranges::sort(vocabulary.tokens);
  if (is_cut) vocabulary.tokens.emplace_back(unknown_token);
  if (has_records_) vocabulary.tokens.emplace_back(end_of_record_token);
  return vocabulary;
}

}  // namespace convoy
