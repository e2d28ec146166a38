// Byte-level BPE, which gives the tokens of Hugging Face's tokenizers library. A text goes through
// the added tokens, the normaliser, the added tokens that are found after that, the word splitter
// and the merger.
#include "added_tokens.h"
#include "convoy/base/error_context.h"
#include "convoy/base/hash.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/io/text/tokenizer.h"
#include "convoy/io/text/unicode.h"
#include "merger.h"
#include "steps.h"
#include "unicode_versions.h"
#include "word_splitter.h"

namespace convoy {
namespace bpe {
namespace {

/// Where a tokenizer's other files name no end token, the first of these that it has is taken.
constexpr std::array usual_end_tokens{"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"};

Tree parsed_file(const TokenizerFiles& files, const std::string& name) {
  const auto found = files.find(name);
  return found != files.end() ? parse_json(found->second, name, input_limit::json_values) : Tree();
}

/// Whether it is NFC. Otherwise there is none.
bool read_normaliser(const Tree& normaliser) {
  const std::vector<const Tree*> steps = steps_of(normaliser, "normalizers");
  for (const Tree* step : steps) {
    if (const std::string& type = step->at("type").text(); type != "NFC") {
      refuse("the normalizer " + type);
    }
  }
  return !steps.empty();
}

void check_decoder(const Tree& decoder) {
  for (const Tree* step : steps_of(decoder, "decoders")) {
    if (const std::string& type = step->at("type").text(); type != "ByteLevel") {
      refuse("the decoder " + type);
    }
  }
}

/// Appends what a TemplateProcessing puts before a single text.
void read_template(const Tree& processor, int64_t size, std::vector<int32_t>& tokens) {
  const std::vector<Tree>& parts = processor.at("single").items();
  if (parts.empty() || !parts.back().has("Sequence")) {
    refuse("TemplateProcessing that adds tokens after the text");
  }
  for (const Tree& part : std::span(parts).first(parts.size() - 1)) {
    const std::string& name = part.at("SpecialToken").at("id").text();
    for (const Tree& token : processor.at("special_tokens").at(name).at("ids").items()) {
      if (token.integer() < 0 || token.integer() >= size) {
        throw InputError("its post_processor adds the unknown token {}", token.integer());
      }
      tokens.push_back(static_cast<int32_t>(token.integer()));
    }
    if (std::ssize(tokens) <= input_limit::tokenizer_steps) continue;
    throw InputError("its first tokens are over the limit of {}", input_limit::tokenizer_steps);
  }
}

std::vector<int32_t> read_first_tokens(const Tree& post_processor, int64_t size) {
  std::vector<int32_t> tokens;
  for (const Tree* step : steps_of(post_processor, "processors")) {
    const std::string& type = step->at("type").text();
    if (type == "ByteLevel") continue;  // It only moves the tokens' offsets.
    if (type != "TemplateProcessing") refuse("the post-processor " + type);
    if (!tokens.empty()) refuse("a second TemplateProcessing");
    read_template(*step, size, tokens);
  }
  return tokens;
}

/// The `eos_token` of the files beside tokenizer.json, which is a text or a table; or nothing.
std::string named_end_token(const TokenizerFiles& files) {
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    const Tree settings = parsed_file(files, name);
    const Tree& token = settings.get("eos_token");
    if (token.is(Tree::Kind::null)) continue;
    return (token.is(Tree::Kind::table) ? token.at("content") : token).text();
  }
  return "";
}

/// The start of the character that holds the byte `at`.
size_t character_start(std::string_view text, size_t at) {
  while (at > 0 && at < text.size() && (text[at] & 0xc0) == 0x80) --at;
  return at;
}

class BpeTokenizer final : public Tokenizer {
 public:
  /// `root` is the content of tokenizer.json.
  BpeTokenizer(TokenizerFiles files, const Tree& root)
      : files_(std::move(files)),
        merger_(root.at("model")),
        has_nfc_(read_normaliser(root.get("normalizer"))),
        splitter_(root.get("pre_tokenizer")),
        texts_(merger_.texts()) {
    check_decoder(root.get("decoder"));
    read_added_tokens(root.get("added_tokens"));
    first_tokens_ = read_first_tokens(root.get("post_processor"), std::ssize(texts_));
    end_token_ = find_end_token();
  }

  std::vector<int32_t> encode(std::string_view text) const override {
    if (!is_utf8(text)) throw InputError("it is not UTF-8 text");
    std::vector<int32_t> tokens;
    const WordSplitter::UseWord merge = [&](std::string_view word) { merger_.merge(word, tokens); };
    const auto split_words = [&](std::string_view part) { splitter_.split(part, merge); };
    raw_tokens_.split(text, tokens, [&](std::string_view part) {
      normal_tokens_.split(normalised(part), tokens, split_words);
    });
    return tokens;
  }

  void cut_into_passages(TextReader& document, size_t wanted_bytes,
                         const std::function<void(std::string)>& use) const override {
    std::string pending;
    size_t searched = 0;  // No cut lies before this byte.
    for (std::string text; !(text = document.next()).empty();) {
      pending += text;
      std::string_view rest = pending;
      while (const size_t cut = find_cut(rest, std::max(searched, wanted_bytes))) {
        use(std::string(rest.substr(0, cut)));
        rest.remove_prefix(cut);
        searched = 0;
      }
      pending.erase(0, pending.size() - rest.size());
      searched = pending.size() - std::min(pending.size(), 2 * context_bytes());
      if (std::ssize(pending) <= input_limit::unbroken_text_bytes) continue;
      throw InputError("a stretch without the end of a word is over the limit of {}; put blanks in",
                       format_bytes(input_limit::unbroken_text_bytes));
    }
    use(std::move(pending));
  }

  std::vector<int32_t> encode_prompt(std::string_view prompt) const override {
    std::vector<int32_t> tokens = first_tokens_;
    append(tokens, encode(prompt));
    if (tokens.empty()) tokens.push_back(end_token_.value_or(0));
    return tokens;
  }

  void decode(std::span<const int32_t> tokens, std::string& text) const override {
    std::string bytes;
    for (const int32_t token : tokens) bytes += texts_.at(token);
    text += with_replacement_characters(bytes);
  }

  std::vector<int32_t> first_tokens() const override { return first_tokens_; }
  std::optional<int32_t> end_token() const override { return end_token_; }
  int64_t size() const override { return std::ssize(texts_); }
  TokenizerFiles files() const override { return files_; }

  std::string hash() const override {
    Hasher hasher;
    for (const std::string& text : texts_) hasher.add(text);
    return hasher.hex();
  }

 private:
  std::string normalised(std::string_view text) const {
    return has_nfc_ ? library_nfc(text) : std::string(text);
  }

  std::optional<int32_t> find_token(const std::string& spelling) const {
    const auto added = added_numbers_.find(spelling);
    return added != added_numbers_.end() ? added->second : merger_.find(spelling);
  }

  /// Like the library, it numbers the new ones in order after the model's, whatever their `id`.
  void read_added_tokens(const Tree& list) {
    auto next = static_cast<int32_t>(merger_.listed_tokens());
    for (const Tree& entry : list.items()) {
      const std::string& text = entry.at("content").text();
      if (text.empty()) continue;
      if (std::ssize(text) > input_limit::added_token_bytes) {
        throw InputError("the added token '{:.40}...' is over the limit of {} bytes", text,
                         input_limit::added_token_bytes);
      }
      if (flag_of(entry, "single_word")) refuse(fmt::format("single_word, which {} has,", text));
      const std::optional<int32_t> known = find_token(text);
      const int32_t number = known ? *known : next++;
      added_numbers_[text] = number;
      texts_.resize(std::max<size_t>(texts_.size(), number + 1));
      texts_[number] = text;
      const bool is_normalised = flag_of(entry, "normalized");
      AddedToken token{is_normalised ? normalised(text) : text, number, flag_of(entry, "lstrip"),
                       flag_of(entry, "rstrip")};
      longest_added_ = std::max(longest_added_, token.text.size());
      (is_normalised ? normal_tokens_ : raw_tokens_).add(std::move(token));
    }
  }

  std::optional<int32_t> find_end_token() const {
    const std::string named = named_end_token(files_);
    if (!named.empty()) {
      if (const std::optional<int32_t> token = find_token(named)) return token;
      throw InputError("it lacks the eos_token '{:.100}', which a file beside it names", named);
    }
    for (const char* usual : usual_end_tokens) {
      if (const std::optional<int32_t> token = find_token(usual)) return token;
    }
    return std::nullopt;
  }

  /// How far an added token may reach to either side of a cut. NFC shortens text at most 3.5 times.
  size_t context_bytes() const { return 4 * longest_added_ + 8; }

  /// The first place after `from` at which the text can be cut without changing its tokens,
  /// whatever may follow the text; or 0.
  size_t find_cut(std::string_view text, size_t from) const {
    while (const std::optional<Span> last =
               splitter_.find_break(text, character_start(text, from))) {
      const size_t cut = last->end;
      if (cut + context_bytes() > text.size()) break;
      // NFC takes a few letters apart, and the mark that then comes last could join what follows.
      if (normalised(last->of(text)) == last->of(text) && !is_at_added_token(text, cut)) return cut;
      from = cut;
    }
    return 0;
  }

  bool is_at_added_token(std::string_view text, size_t cut) const {
    const size_t begin = character_start(text, cut - std::min(cut, context_bytes()));
    const std::string_view before = Span{begin, cut}.of(text);
    const std::string_view after = Span{cut, character_start(text, cut + context_bytes())}.of(text);
    return raw_tokens_.reaches_end_of(before, after) ||
           normal_tokens_.reaches_end_of(normalised(before), normalised(after));
  }

  TokenizerFiles files_;
  Merger merger_;
  bool has_nfc_;
  WordSplitter splitter_;
  std::vector<std::string> texts_;  // The merger's, and then the added tokens.

  AddedTokens raw_tokens_;     // These are found before the text is normalised,
  AddedTokens normal_tokens_;  // and these after that.
  std::unordered_map<std::string, int32_t> added_numbers_;
  size_t longest_added_ = 0;

  std::vector<int32_t> first_tokens_;
  std::optional<int32_t> end_token_;
};

/// The companions of a file with another name than tokenizer.json could be another tokenizer's.
TokenizerFiles read_tokenizer_files(const Path& file) {
  const auto read = [](const Path& path) {
    return decoded_text(read_file(path, input_limit::tokenizer_file_bytes), "");
  };
  TokenizerFiles files{{main_tokenizer_file, read(file)}};
  if (file.filename() != main_tokenizer_file) return files;
  for (const char* name : tokenizer_file_names) {
    const Path companion = file.parent_path() / name;
    if (!files.contains(name) && is_present(companion)) files[name] = read(companion);
  }
  return files;
}

void require_main_file(const Path& file) {
  if (file.extension() == ".model") refuse("a SentencePiece or tiktoken model");
  if (is_present(file) || file.filename() != main_tokenizer_file) return;
  if (is_present(file.parent_path() / "tokenizer.model")) {
    refuse("a SentencePiece or tiktoken model, which is all that the folder has,");
  }
  throw InputError("there is no such file; a fast tokenizer's save_pretrained() writes it");
}

}  // namespace
}  // namespace bpe

std::unique_ptr<Tokenizer> make_bpe_tokenizer(TokenizerFiles files) {
  const Tree root = bpe::parsed_file(files, main_tokenizer_file);
  if (!root.get("model").is(Tree::Kind::table)) {
    throw InputError("it has no 'model'; give the tokenizer.json of a Hugging Face model");
  }
  auto tokenizer = std::make_unique<bpe::BpeTokenizer>(std::move(files), root);
  // These are left over from the last batch that the tokenizer made before it was saved.
  for (const char* key : {"truncation", "padding"}) {
    if (root.get(key).is(Tree::Kind::null)) continue;
    log_warning("the tokenizer's {} is ignored; a job's sequence_length decides that", key);
  }
  return tokenizer;
}

std::unique_ptr<Tokenizer> open_tokenizer(const Path& file_or_folder) {
  std::error_code absent;
  const bool is_folder = std::filesystem::is_directory(file_or_folder, absent);
  const Path file = is_folder ? file_or_folder / main_tokenizer_file : file_or_folder;
  return with_context(fmt::format("cannot use the tokenizer {}", file), [&] {
    bpe::require_main_file(file);
    return make_bpe_tokenizer(bpe::read_tokenizer_files(file));
  });
}

}  // namespace convoy
