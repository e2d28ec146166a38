// Between text and a language model's tokens. Failures throw InputError.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "convoy/io/text/utf8.h"

namespace convoy {

/// The texts of a Hugging Face tokenizer's files, by their names.
using TokenizerFiles = std::map<std::string, std::string>;

constexpr const char* main_tokenizer_file = "tokenizer.json";

/// That file, and those beside it that say how it is used.
inline constexpr std::array tokenizer_file_names{main_tokenizer_file, "tokenizer_config.json",
                                                 "special_tokens_map.json", "added_tokens.json",
                                                 "chat_template.jinja"};

/// `convert` and `sample` use the same one, so a prompt is cut just as the training text was. Many
/// threads may use it at once.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// The tokens of a text, with none added.
  virtual std::vector<int32_t> encode(std::string_view text) const = 0;

  /// Calls use() with passages of bounded size. Their tokens, one passage after the other, are
  /// those of the whole document, which may be of any length. The `wanted_bytes` are only a wish.
  virtual void cut_into_passages(TextReader& document, size_t wanted_bytes,
                                 const std::function<void(std::string)>& use) const = 0;

  /// The tokens of a text that is to be continued, after any that the tokenizer puts before each
  /// text. There is at least one: an empty prompt gives the token after which a new text starts.
  virtual std::vector<int32_t> encode_prompt(std::string_view prompt) const = 0;

  /// What the tokenizer puts before each text, such as Llama 3's <|begin_of_text|>.
  virtual std::vector<int32_t> first_tokens() const { return {}; }

  /// The token that ends a document or a response, if there is one.
  virtual std::optional<int32_t> end_token() const = 0;

  /// Appends the text that the `tokens` stand for. Bytes that form no character become U+FFFD, so
  /// the tokens of one character must come in one call.
  virtual void decode(std::span<const int32_t> tokens, std::string& text) const = 0;

  /// Tokens run from 0 to one less than this.
  virtual int64_t size() const = 0;

  // These two are empty for a list of characters or words.

  /// The files that it was made from, unchanged.
  virtual TokenizerFiles files() const { return {}; }
  /// A hash of what each token stands for. A dataset has it as its `vocabulary_hash`.
  virtual std::string hash() const { return {}; }
};

/// Byte-level BPE, from a tokenizer.json or from a folder that holds one. Any other kind of
/// tokenizer is refused by name.
std::unique_ptr<Tokenizer> open_tokenizer(const Path& file_or_folder);
std::unique_ptr<Tokenizer> make_bpe_tokenizer(TokenizerFiles files);

/// A list of characters, or of words between blanks. A token is a place in that list. Among words
/// "<eos>" ends a line, and "<unk>", where it is listed, stands for whatever is not.
struct Vocabulary {
  std::vector<std::string> tokens;
  bool by_word = false;
  bool has_end = false;  ///< Whether the last token ends a record. No text is encoded as that one.
};

std::unique_ptr<Tokenizer> make_tokenizer(Vocabulary vocabulary);

/// Finds the vocabulary of some documents. It keeps only a count for each character or word.
class VocabularyBuilder {
 public:
  explicit VocabularyBuilder(bool by_word) : by_word_(by_word) {}

  /// Returns the number of tokens in the document.
  int64_t add(TextReader& document);
  /// For a part of a record. The vocabulary then gets the token "<end>".
  void add_field(std::string_view text);

  /// Words are listed by frequency, and characters by their code. With a `limit` above 0, the
  /// rarest make way for "<unk>".
  Vocabulary build(int64_t limit) &&;

 private:
  bool by_word_;
  bool has_records_ = false;
  std::unordered_map<std::string, int64_t> counts_;
};

}  // namespace convoy
