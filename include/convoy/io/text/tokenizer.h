// Between text and a language model's tokens. Failures throw InputError.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "convoy/io/text/utf8.h"

namespace convoy {

/// `convert` and `sample` use the same one, so a prompt is cut just as the training text was.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// Calls use() with each token of a whole document, which may be of any length.
  virtual void encode_document(TextReader& document,
                               const std::function<void(int32_t)>& use) const = 0;

  /// The tokens of a text that is to be continued. There is at least one: an empty prompt gives the
  /// token after which a new text starts.
  virtual std::vector<int32_t> encode_prompt(std::string_view prompt) const = 0;

  /// Appends the text that the `tokens` stand for.
  virtual void decode(std::span<const int32_t> tokens, std::string& text) const = 0;

  /// Tokens run from 0 to one less than this.
  virtual int64_t size() const = 0;
};

/// A list of characters, or of words between blanks. A token is a place in that list. Among words
/// "<eos>" ends a line, and "<unk>", where it is listed, stands for whatever is not.
struct Vocabulary {
  std::vector<std::string> tokens;
  bool by_word = false;
};

std::unique_ptr<Tokenizer> make_tokenizer(Vocabulary vocabulary);

/// Finds the vocabulary of some documents. It keeps only a count for each character or word.
class VocabularyBuilder {
 public:
  explicit VocabularyBuilder(bool by_word) : by_word_(by_word) {}

  /// Returns the number of tokens in the document.
  int64_t add(TextReader& document);

  /// Words are listed by frequency, and characters by their code. With a `limit` above 0, the
  /// rarest make way for "<unk>".
  Vocabulary build(int64_t limit) &&;

 private:
  bool by_word_;
  std::unordered_map<std::string, int64_t> counts_;
};

}  // namespace convoy
