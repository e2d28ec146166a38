// The expected tokens are Hugging Face's, from tools/python/tokenizer_fixtures.py.
#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/text/tokenizer.h"
#include "convoy/io/text/unicode.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace convoy {
namespace {

using Numbers = std::vector<int32_t>;

std::string tokenizer_fixture(const char* name) {
  return read_file(Path(CONVOY_SOURCE_DIR) / "tests/fixtures/tokenizer" / name);
}

/// The small tokenizer, with other `parts`, and other keys in its `model`.
std::unique_ptr<Tokenizer> changed_tokenizer(const std::string& parts,
                                             const std::string& model = "{}") {
  Tree root = parse_json(tokenizer_fixture("tokenizer.json"), "fixture");
  root.merge(parse_json(parts, "parts"));
  root.find("model")->merge(parse_json(model, "model"));
  return make_bpe_tokenizer({{"tokenizer.json", to_json(root)}});
}

Numbers numbers_in(const Tree& list) {
  return transformed(list.items(),
                     [](const Tree& item) { return static_cast<int32_t>(item.integer()); });
}

std::string text_of(const Tokenizer& tokenizer, const Numbers& tokens) {
  std::string text;
  tokenizer.decode(tokens, text);
  return text;
}

std::vector<std::string> passages_of(const Tokenizer& tokenizer, const std::string& text,
                                     size_t bytes) {
  std::vector<std::string> passages;
  TextReader document(stream_of(text), "");
  tokenizer.cut_into_passages(document, bytes,
                              [&](std::string passage) { passages.push_back(std::move(passage)); });
  return passages;
}

Numbers tokens_of(const Tokenizer& tokenizer, const std::vector<std::string>& passages) {
  Numbers tokens;
  for (const std::string& passage : passages) append(tokens, tokenizer.encode(passage));
  return tokens;
}

TEST_CASE("each form of BPE gives Hugging Face's tokens, wherever the text is cut") {
  const auto lines = split(trim(tokenizer_fixture("expected.jsonl")), '\n');
  REQUIRE(lines.size() == 7);
  for (const std::string& line : lines) {
    const Tree expected = parse_json(line, "fixture");
    INFO(expected.at("form").text());
    const Tree model = Tree::table({{"ignore_merges", expected.at("ignore_merges")}});
    const auto tokenizer = changed_tokenizer(to_json(expected.at("parts")), to_json(model));
    const std::string& text = expected.at("text").text();
    const Numbers tokens = numbers_in(expected.at("tokens"));
    CHECK(tokenizer->encode(text) == tokens);
    const std::vector<std::string> passages = passages_of(*tokenizer, text, 1);
    CHECK(passages.size() > 100);
    CHECK(tokens_of(*tokenizer, passages) == tokens);
    Numbers prompt = numbers_in(expected.at("first_tokens"));
    append(prompt, tokens);
    CHECK(tokenizer->encode_prompt(text) == prompt);
  }
}

TEST_CASE("a long document is cut into short passages, even without spaces") {
  const auto tokenizer = changed_tokenizer("{}");
  std::string text;
  while (text.size() < 1'200'000) text += "车队在黎明出发。<|endoftext|>";
  const std::vector<std::string> passages = passages_of(*tokenizer, text, 1000);
  CHECK(std::ranges::max(transformed(passages, &std::string::size)) < 1200);
  CHECK(join(passages, "") == text);
  CHECK(tokens_of(*tokenizer, passages) == tokenizer->encode(text));
}

TEST_CASE("a huge word takes no quadratic time, and an endless one is refused") {
  const auto tokenizer = changed_tokenizer("{}");
  for (const char letter : {'a', ' '}) {
    const std::string word(300'000, letter);
    const Numbers tokens = tokenizer->encode(word);
    CHECK(tokens.size() <= word.size() / 2);
    CHECK(text_of(*tokenizer, tokens) == word);
  }
  const std::string endless(input_limit::unbroken_text_bytes + 1, 'a');
  CHECK_THROWS_WITH(passages_of(*tokenizer, endless, 1000), mentions("limit of 16"));
  std::string marked = "a";
  for (int i = 0; i <= input_limit::marks_in_a_row; ++i) marked += "\u0301";
  CHECK_THROWS_WITH(changed_tokenizer(R"({"normalizer": {"type": "NFC"}})")->encode(marked),
                    mentions("combining marks"));
}

TEST_CASE("decoding gives the text back, and valid UTF-8 for any tokens") {
  const auto tokenizer = changed_tokenizer("{}");
  const std::string text = "Żółw <|endoftext|>\t🦒\r\n";
  CHECK(text_of(*tokenizer, tokenizer->encode(text)) == text);
  for (int32_t token = 0; token < tokenizer->size(); ++token) {
    REQUIRE(is_utf8(text_of(*tokenizer, {token})));
  }
  // As Python and Rust have it: one for an unfinished character, and one for each stray byte.
  CHECK(with_replacement_characters("\xf0\x9f\xa6 \x80\xff\xe2\x82") ==
        "\ufffd \ufffd\ufffd\ufffd");
  CHECK_THROWS_AS(tokenizer->encode("a\xff"), InputError);
}

TEST_CASE("merges may be strings, and ignore_merges takes a listed word whole") {
  const std::string model =
      R"("vocab": {"a": 0, "b": 1, "c": 2, "bc": 3, "ab": 4, "abc": 5, "?": 6},
                               "merges": ["b c", "a b", "ab c"])";
  const auto encode = [&](const char* keys, const char* text) {
    return changed_tokenizer("{}", fmt::format("{{{}{}}}", model, keys))->encode(text);
  };
  CHECK(encode("", "abc") == Numbers{0, 3});
  CHECK(encode(R"(, "ignore_merges": true)", "abc") == Numbers{5});
  CHECK(encode("", "axyb") == Numbers{4});
  CHECK(encode(R"(, "unk_token": "?")", "axyb") == Numbers{0, 6, 6, 1});
  CHECK(encode(R"(, "unk_token": "?", "fuse_unk": true)", "axyb") == Numbers{0, 6, 1});
}

TEST_CASE("a folder's tokenizer keeps its files, which name its end token") {
  const ScratchFolder folder;
  CHECK_THROWS_WITH(open_tokenizer(folder.path()), mentions("no such file"));
  write_file(folder / "tokenizer.model", "pieces");
  CHECK_THROWS_WITH(open_tokenizer(folder.path()), mentions("SentencePiece"));
  TokenizerFiles files{{"tokenizer.json", tokenizer_fixture("tokenizer.json")}};
  write_file(folder / "tokenizer.json", files["tokenizer.json"]);
  const auto plain = open_tokenizer(folder.path());
  CHECK(plain->end_token() == plain->encode("<|endoftext|>").at(0));
  CHECK(plain->encode_prompt("") == plain->encode("<|endoftext|>"));

  files["tokenizer_config.json"] = R"({"eos_token": {"content": "#"}})";
  write_file(folder / "tokenizer_config.json", files["tokenizer_config.json"]);
  const auto named = open_tokenizer(folder / "tokenizer.json");
  CHECK(named->end_token() == plain->encode("#").at(0));
  CHECK(named->files() == files);
  CHECK(named->hash() == plain->hash());
  CHECK(changed_tokenizer(R"({"added_tokens": [{"content": "<new>"}]})")->hash() != plain->hash());
}

TEST_CASE("any other part or option of a tokenizer is refused by name") {
  const std::vector<std::pair<std::string, std::string>> parts{
      {R"("normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]})", "NFKC"},
      {R"("pre_tokenizer": {"type": "Metaspace"})", "Metaspace"},
      {R"("pre_tokenizer": null)", "without the pre-tokenizer ByteLevel"},
      {R"("pre_tokenizer": {"type": "ByteLevel", "use_regex": false})", "use_regex"},
      {R"("pre_tokenizer": {"type": "Split", "behavior": "Removed"})", "Removed"},
      {R"("pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "x+"}})",
       "x+"},
      {R"("post_processor": {"type": "RobertaProcessing"})", "RobertaProcessing"},
      {R"("post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {}}]})",
       "after the text"},
      {R"("decoder": {"type": "WordPiece"})", "WordPiece"},
      {R"("added_tokens": [{"content": "x", "single_word": true}])", "single_word"}};
  for (const auto& [part, name] : parts) {
    CHECK_THROWS_WITH(changed_tokenizer("{" + part + "}"), mentions(name));
  }
  const std::vector<std::pair<std::string, std::string>> options{
      {R"("type": "Unigram")", "Unigram"},
      {R"("byte_fallback": true)", "byte_fallback"},
      {R"("dropout": 0.1)", "dropout"},
      {R"("end_of_word_suffix": "</w>")", "end_of_word_suffix"},
      {R"("vocab": {"a": 2000000000})", "limit"},
      {R"("merges": [["q", "q"]])", "'qq'"}};
  for (const auto& [option, name] : options) {
    CHECK_THROWS_WITH(changed_tokenizer("{}", "{" + option + "}"), mentions(name));
  }
}

}  // namespace
}  // namespace convoy
