// Tokenizers, and the JSON records that they encode.
#include "convert/text/records.h"
#include "convoy/base/error.h"
#include "convoy/io/text/tokenizer.h"
#include "convoy/io/text/unicode.h"
#include "fuzz/target.h"

namespace convoy::fuzz {
namespace {

constexpr const char* tokenizer_seed = R"({
"added_tokens": [{"id": 7, "content": "</s>", "lstrip": true, "rstrip": true, "normalized": false},
                 {"id": 8, "content": "b a", "normalized": true}],
"normalizer": {"type": "NFC"},
"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
"post_processor": {"type": "TemplateProcessing", "special_tokens": {"s": {"ids": [7]}},
                   "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {}}]},
"model": {"type": "BPE", "unk_token": "?", "merges": ["a b", ["Ġ", "ab"], "a a"],
          "vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġab": 4, "aa": 5, "?": 6}}})";

void check_tokens_of(const Tokenizer& tokenizer, const std::string& text) {
  std::vector<int32_t> tokens;
  TextReader document(stream_of(text), "");
  tokenizer.cut_into_passages(
      document, 1, [&](const std::string& passage) { append(tokens, tokenizer.encode(passage)); });
  ensure(tokens == tokenizer.encode(decoded_text(text, "")), "cuts change no token");
  std::string decoded;
  tokenizer.decode(tokenizer.encode_prompt(text), decoded);
  ensure(is_utf8(decoded), "tokens decode to UTF-8");
}

constexpr const char* text_seed =
    "aaab ab, b a 12e\u0301's </s> \u0958.\n\n ab, and then some more text to leave room for cuts";

void parse_tokenizer(std::string_view input) {
  check_tokens_of(*make_bpe_tokenizer({{"tokenizer.json", std::string(input)}}), text_seed);
}

void encode_any_text(std::string_view input) {
  static const auto tokenizer = make_bpe_tokenizer({{"tokenizer.json", tokenizer_seed}});
  check_tokens_of(*tokenizer, std::string(input));
}

void parse_text_records(std::string_view input) {
  const ConvertOptions options{.skip_bad = input.size() % 2 == 1};
  RecordReader(options).read(scratch_file("records.json", input), [](const TextRecord& record) {
    ensure(is_utf8(record.prompt.value_or("") + record.text), "a record is UTF-8");
  });
}

}  // namespace

std::vector<Target> token_targets() {
  return {
      {"tokenizer", parse_tokenizer, {tokenizer_seed}, 1000},
      {"bpe_text", encode_any_text, {text_seed}, 1000},
      {"text_records",
       parse_text_records,
       {R"([{"instruction": "a\"}", "input": null, "output": 12}, {"prompt": "", "answer": "\u00e9"}])",
        "{\"text\": \"a\\\\\", \"meta\": {\"b\": [1]}}\r\n\n{\"text\": \"\"}"},
       1000}};
}

}  // namespace convoy::fuzz
