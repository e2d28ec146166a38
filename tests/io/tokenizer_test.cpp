#include "convoy/io/text/tokenizer.h"

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "support/catch.h"

namespace convoy {
namespace {

using Tokens = std::vector<int32_t>;
using Pieces = std::vector<std::string>;

Vocabulary vocabulary_of(const std::string& text, bool by_word, int64_t limit = 0) {
  VocabularyBuilder builder(by_word);
  TextReader document(stream_of(text), "");
  builder.add(document);
  return std::move(builder).build(limit);
}

Tokens encoded(const Tokenizer& tokenizer, const std::string& text) {
  Tokens tokens;
  TextReader document(stream_of(text), "");
  tokenizer.cut_into_passages(
      document, 1, [&](const std::string& passage) { append(tokens, tokenizer.encode(passage)); });
  return tokens;
}

std::string decoded(const Tokenizer& tokenizer, const Tokens& tokens, std::string text = "") {
  tokenizer.decode(tokens, text);
  return text;
}

TEST_CASE("characters of any length are one token each, and come back unchanged") {
  const std::string text = "b€ a\r\n😀éa";
  const Vocabulary vocabulary = vocabulary_of(text, false);
  CHECK(vocabulary.tokens == Pieces{"\n", "\r", " ", "a", "b", "é", "€", "😀"});
  const auto tokenizer = make_tokenizer(vocabulary);
  const Tokens tokens{4, 6, 2, 3, 1, 0, 7, 5, 3};
  CHECK(encoded(*tokenizer, text) == tokens);
  CHECK(tokenizer->encode_prompt(text) == tokens);
  CHECK(decoded(*tokenizer, tokens) == text);
  CHECK(tokenizer->size() == 8);
}

TEST_CASE("words are listed by frequency, and come back with single blanks") {
  const std::string text = "the  cat\tthe\r\nthe dog";
  const Vocabulary vocabulary = vocabulary_of(text, true);
  CHECK(vocabulary.tokens == Pieces{"the", "<eos>", "cat", "dog"});
  const auto tokenizer = make_tokenizer(vocabulary);
  CHECK(decoded(*tokenizer, encoded(*tokenizer, text)) == "the cat the\nthe dog\n");
  CHECK(decoded(*tokenizer, {2}, "the") == "the cat");
}

TEST_CASE("a document's last line is closed once, and a prompt's stays open") {
  const auto tokenizer = make_tokenizer({{"a", "<eos>"}, true});
  CHECK(encoded(*tokenizer, "a") == Tokens{0, 1});
  CHECK(encoded(*tokenizer, "a\n") == Tokens{0, 1});
  CHECK(tokenizer->encode_prompt("a") == Tokens{0});
}

TEST_CASE("an empty prompt starts after the end of a line") {
  CHECK(make_tokenizer({{"a", "<eos>"}, true})->encode_prompt(" ") == Tokens{1});
  CHECK(make_tokenizer({{"a", "b", "\n"}})->encode_prompt("") == Tokens{2});
  CHECK(make_tokenizer({{"a", "b"}})->encode_prompt("") == Tokens{0});
}

TEST_CASE("a word stays whole across the pieces in which a long document is read") {
  std::string text;
  for (int i = 0; i < 200'000; ++i) text += "żółw ";
  VocabularyBuilder builder(true);
  TextReader document(stream_of(text), "");
  CHECK(builder.add(document) == 200'001);
  const Vocabulary built = std::move(builder).build(0);
  CHECK(built.tokens == Pieces{"żółw", "<eos>"});
}

TEST_CASE("the rarest tokens give way to <unk>") {
  const Vocabulary vocabulary = vocabulary_of("cccbbad", false, 3);
  CHECK(vocabulary.tokens == Pieces{"b", "c", "<unk>"});
  CHECK(make_tokenizer(vocabulary)->encode_prompt("cab?") == Tokens{1, 2, 0, 2});
}

TEST_CASE("a vocabulary of records ends in a token that no text gives") {
  VocabularyBuilder builder(true);
  builder.add_field("<end> a a a b <end>");
  const Vocabulary vocabulary = std::move(builder).build(0);
  CHECK(vocabulary.tokens == Pieces{"a", "<end>", "b", "<end>"});
  const auto tokenizer = make_tokenizer(vocabulary);
  CHECK(tokenizer->end_token() == 3);
  CHECK(tokenizer->encode("b <end>") == Tokens{2, 1});
  CHECK(!make_tokenizer({{"a", "<end>"}, true})->end_token());
}

TEST_CASE("unknown pieces, endless words and bytes that are not text are refused") {
  const auto tokenizer = make_tokenizer({{"a", "b"}});
  CHECK_THROWS_WITH(tokenizer->encode_prompt("aéb"), mentions("'é' is not in the vocabulary"));
  CHECK_THROWS_AS(encoded(*tokenizer, "abc"), InputError);
  CHECK_THROWS_AS(vocabulary_of("ab\xff", false), InputError);
  CHECK_THROWS_WITH(vocabulary_of(std::string(input_limit::word_bytes + 1, 'a'), true),
                    mentions("--tokens char"));
}

}  // namespace
}  // namespace convoy
