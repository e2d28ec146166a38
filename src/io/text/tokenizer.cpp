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

/// Cuts UTF-8 text into characters or words, and calls use() with each.
struct TextSplitter {
  /// The last character or word stays open, since the next text may go on with it.
  void add(std::string_view text) {
    for (const char byte : text) {
      const bool is_blank = by_word && contains(" \t\r\n\f\v", {&byte, 1});
      const bool starts_character = (byte & 0xc0) != 0x80;
      if (by_word ? is_blank : starts_character) close();
      if (!is_blank) open += byte;
      if (by_word && byte == '\n') use(end_of_line_token);
      if (std::ssize(open) <= input_limit::word_bytes) continue;
      throw InputError(
          "a word is over the limit of {}; put blanks between words, or give --tokens char",
          format_bytes(input_limit::word_bytes));
    }
  }

  void close() {
    if (!open.empty()) use(open);
    open.clear();
  }

  /// Among words, the last line ends with "<eos>" even if the file has no line break there.
  void add_document(TextReader& document) {
    char last = '\n';
    for (std::string text; !(text = document.next()).empty(); last = text.back()) add(text);
    if (by_word && last != '\n') add("\n");
    close();
  }

  bool by_word;
  std::function<void(const std::string&)> use;
  std::string open;
};

class ListTokenizer final : public Tokenizer {
 public:
  explicit ListTokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
    for (int32_t i = 0; i < std::ssize(vocabulary_.tokens); ++i)
      numbers_.emplace(vocabulary_.tokens[i], i);
  }

  void encode_document(TextReader& document,
                       const std::function<void(int32_t)>& use) const override {
    const auto encode = [&](const std::string& piece) { use(number_of(piece)); };
    TextSplitter{vocabulary_.by_word, encode}.add_document(document);
  }

  std::vector<int32_t> encode_prompt(std::string_view prompt) const override {
    std::vector<int32_t> tokens;
    TextSplitter splitter{vocabulary_.by_word,
                          [&](const std::string& piece) { tokens.push_back(number_of(piece)); }};
    splitter.add(prompt);
    splitter.close();
    const auto start = numbers_.find(vocabulary_.by_word ? end_of_line_token : "\n");
    if (tokens.empty()) tokens.push_back(start != numbers_.end() ? start->second : 0);
    return tokens;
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
  TextSplitter{by_word_, count}.add_document(document);
  return tokens;
}

Vocabulary VocabularyBuilder::build(int64_t limit) && {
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
  Vocabulary vocabulary{.by_word = by_word_};
  vocabulary.tokens.reserve(ranked.size() + 1);
  for (const auto& [rank, token] : ranked) vocabulary.tokens.push_back(token);
  if (!by_word_) std::ranges::sort(vocabulary.tokens);
  if (is_cut) vocabulary.tokens.emplace_back(unknown_token);
  return vocabulary;
}

}  // namespace convoy
