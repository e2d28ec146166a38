// The `model` of a tokenizer.json: it merges a word's bytes into tokens.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <unordered_map>
#include <vector>

#include "convoy/base/tree.h"

namespace convoy::bpe {

class Merger {
 public:
  /// Throws InputError.
  explicit Merger(const Tree& model);

  /// Appends the word's tokens, in a time of n log n for n bytes. Many threads may call it at once.
  /// Throws InputError if the word is too long.
  void merge(std::string_view word, std::vector<int32_t>& tokens) const;

  /// The bytes of each token. Those of a number that the file leaves out are empty.
  const std::vector<std::string>& texts() const { return texts_; }

  /// The token that the file spells so.
  std::optional<int32_t> find(const std::string& spelling) const;
  int64_t listed_tokens() const { return std::ssize(by_spelling_); }

 private:
  static constexpr int32_t none = -1;

  void read_vocabulary(const Tree& vocabulary);
  void read_merges(const Tree& merges);
  int32_t required_token(const std::string& spelling) const;

  /// The rank of the merge of two tokens, or `none`.
  int32_t rank_of(int32_t left, int32_t right) const;

  void append_bytes(std::string_view word, std::vector<int32_t>& tokens) const;
  /// Merges the tokens from `first` on.
  void apply_merges(std::vector<int32_t>& tokens, size_t first) const;

  std::vector<std::string> texts_;
  std::unordered_map<std::string, int32_t> by_spelling_;
  std::unordered_map<std::string_view, int32_t> by_bytes_;  // The keys lie in `texts_`.
  std::array<int32_t, 256> by_byte_{};
  std::unordered_map<uint64_t, int32_t> ranks_;  // by the pair of tokens
  std::vector<int32_t> merged_;                  // by rank
  int32_t unknown_ = none;
  bool fuses_unknown_ = false;
  bool ignores_merges_ = false;

  /// For each token, whether merging its bytes has been seen to give just that token. Most words
  /// are such tokens, and so cost one look-up.
  mutable std::vector<std::atomic<bool>> is_whole_word_;
};

}  // namespace convoy::bpe
