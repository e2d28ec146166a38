#include "merger.h"

#include <utf8proc.h>

#include <queue>

#include "convoy/base/units.h"
#include "steps.h"

namespace convoy::bpe {
namespace {

/// The file spells each byte as a visible character. Those that are visible in Latin-1 stand for
/// themselves, and the other 68 take the codes from 256 on, in order. This is the way back, with -1
/// for a code that stands for no byte.
constexpr auto byte_of_code = [] {
  std::array<int, 256 + 68> bytes{};
  int next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    bytes[byte] = -1;
    bytes[is_visible ? byte : next++] = byte;
  }
  return bytes;
}();

/// Nothing for a token that is not made of bytes, as a special one need not be.
std::optional<std::string> bytes_spelled_as(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(spelling.data()),
                                         std::ssize(spelling), &code);
    if (length < 1 || code >= std::ssize(byte_of_code) || byte_of_code[code] < 0) return {};
    bytes += static_cast<char>(byte_of_code[code]);
    spelling.remove_prefix(length);
  }
  return bytes;
}

uint64_t packed_pair(int32_t high, int32_t low) {
  return static_cast<uint64_t>(high) << 32 | static_cast<uint32_t>(low);
}

void refuse_options(const Tree& model) {
  if (model.real_or("dropout", 0) != 0) refuse("BPE with dropout");
  if (flag_of(model, "byte_fallback")) refuse("BPE with byte_fallback, as SentencePiece has it,");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.text_or(key, "").empty()) refuse(fmt::format("BPE with {}", key));
  }
}

/// Old files name no type, so their keys tell it.
std::string type_of_model(const Tree& model) {
  if (model.has("type")) return model.at("type").text();
  if (model.has("merges")) return "BPE";
  if (model.at("vocab").is(Tree::Kind::list)) return "Unigram";
  return model.has("max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

}  // namespace

Merger::Merger(const Tree& model) {
  if (const std::string type = type_of_model(model); type != "BPE") refuse("the model " + type);
  refuse_options(model);
  read_vocabulary(model.at("vocab"));
  read_merges(model.at("merges"));
  const std::string unknown = model.text_or("unk_token", "");
  // A name that is not listed is harmless as long as every byte is.
  if (!unknown.empty() && is_among(none, by_byte_)) unknown_ = required_token(unknown);
  fuses_unknown_ = flag_of(model, "fuse_unk");
  ignores_merges_ = flag_of(model, "ignore_merges");
}

void Merger::read_vocabulary(const Tree& vocabulary) {
  if (vocabulary.keys().empty()) throw InputError("its vocab must be a table of tokens");
  int64_t size = 0;
  for (const Tree& number : vocabulary.items()) {
    if (number.integer() < 0 || number.integer() >= input_limit::tokenizer_tokens) {
      throw InputError("it has the token {}, but tokens run from 0 to the limit of {}",
                       number.integer(), input_limit::tokenizer_tokens);
    }
    size = std::max(size, number.integer() + 1);
  }
  texts_.resize(size);
  is_whole_word_ = std::vector<std::atomic<bool>>(size);
  by_byte_.fill(none);
  for (size_t i = 0; i < vocabulary.keys().size(); ++i) {
    const std::string& spelling = vocabulary.keys()[i];
    const auto token = static_cast<int32_t>(vocabulary.items()[i].integer());
    if (!texts_[token].empty()) throw InputError("its vocab has the token {} twice", token);
    const std::optional<std::string> bytes = bytes_spelled_as(spelling);
    texts_[token] = bytes.value_or(spelling);
    by_spelling_.emplace(spelling, token);
    if (!bytes || bytes->empty()) continue;
    by_bytes_.emplace(texts_[token], token);
    if (bytes->size() == 1) by_byte_[static_cast<uint8_t>(bytes->front())] = token;
  }
}

void Merger::read_merges(const Tree& merges) {
  if (!merges.is(Tree::Kind::list)) throw InputError("its merges must be a list");
  ranks_.reserve(merges.items().size());
  for (const Tree& merge : merges.items()) {
    const bool is_text = merge.is(Tree::Kind::text);
    if (is_text && merge.text().starts_with("#version")) continue;
    const auto pair = is_text ? split(merge.text(), ' ') : transformed(merge.items(), &Tree::text);
    if (pair.size() != 2)
      throw InputError("the merge {:.100} is not of two tokens", to_json(merge));
    const uint64_t key = packed_pair(required_token(pair[0]), required_token(pair[1]));
    ranks_[key] = static_cast<int32_t>(merged_.size());
    merged_.push_back(required_token(pair[0] + pair[1]));
  }
}

std::optional<int32_t> Merger::find(const std::string& spelling) const {
  const auto found = by_spelling_.find(spelling);
  return found != by_spelling_.end() ? std::optional(found->second) : std::nullopt;
}

int32_t Merger::required_token(const std::string& spelling) const {
  if (const std::optional<int32_t> token = find(spelling)) return *token;
  throw InputError("it uses the token '{:.100}', which its vocab lacks", spelling);
}

int32_t Merger::rank_of(int32_t left, int32_t right) const {
  const auto found = ranks_.find(packed_pair(left, right));
  return found != ranks_.end() ? found->second : none;
}

void Merger::merge(std::string_view word, std::vector<int32_t>& tokens) const {
  if (std::ssize(word) > input_limit::unbroken_text_bytes) {
    throw InputError("a word is over the limit of {}; put blanks into it",
                     format_bytes(input_limit::unbroken_text_bytes));
  }
  const auto listed = by_bytes_.find(word);
  const int32_t whole = listed != by_bytes_.end() ? listed->second : none;
  if (whole != none && (ignores_merges_ || is_whole_word_[whole])) return tokens.push_back(whole);
  const size_t first = tokens.size();
  append_bytes(word, tokens);
  apply_merges(tokens, first);
  if (tokens.size() == first + 1 && tokens.back() == whole) is_whole_word_[whole] = true;
}

/// As in the library, a byte that has no token is left out, unless there is one for the unknown.
void Merger::append_bytes(std::string_view word, std::vector<int32_t>& tokens) const {
  bool follows_unknown = false;
  for (const char byte : word) {
    const int32_t token = by_byte_[static_cast<uint8_t>(byte)];
    if (token != none) {
      tokens.push_back(token);
    } else if (unknown_ != none && !(fuses_unknown_ && follows_unknown)) {
      tokens.push_back(unknown_);
    }
    follows_unknown = token == none;
  }
}

/// The merge of the lowest rank comes first, and of several the leftmost. It puts its token in the
/// left place, and `none` in the right one, which links then skip.
void Merger::apply_merges(std::vector<int32_t>& tokens, size_t first) const {
  struct Links {
    int32_t before;
    int32_t after;
  };
  const auto count = static_cast<int32_t>(tokens.size() - first);
  if (count < 2) return;
  int32_t* word = &tokens[first];
  std::vector<Links> links(count);
  for (int32_t i = 0; i < count; ++i) links[i] = {i - 1, i + 1};
  const auto rank_at = [&](int32_t left) {
    const bool has_pair = left >= 0 && word[left] != none && links[left].after < count;
    return has_pair ? rank_of(word[left], word[links[left].after]) : none;
  };
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> offers;
  const auto offer = [&](int32_t left) {
    if (const int32_t rank = rank_at(left); rank != none) offers.push(packed_pair(rank, left));
  };
  for (int32_t i = 0; i < count; ++i) offer(i);
  while (!offers.empty()) {
    const int32_t token = merged_[offers.top() >> 32];
    const auto left = static_cast<int32_t>(offers.top() & UINT32_MAX);
    offers.pop();
    // An offer has lapsed unless the pair that now lies there gives the same token.
    if (const int32_t rank = rank_at(left); rank == none || merged_[rank] != token) continue;
    const int32_t right = links[left].after;
    word[left] = token;
    word[right] = none;
    links[left].after = links[right].after;
    if (links[left].after < count) links[links[left].after].before = left;
    offer(links[left].before);
    offer(left);
  }
  tokens.resize(std::remove(word, word + count, none) - tokens.data());
}

}  // namespace convoy::bpe
