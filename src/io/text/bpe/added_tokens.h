// Tokens such as <|endoftext|>, which are found in a text as they are written, before it is cut
// into words.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

namespace convoy::bpe {

struct AddedToken {
  std::string text;  ///< Not empty.
  int32_t number = 0;
  bool takes_blanks_before = false;
  bool takes_blanks_after = false;
};

/// Of tokens that overlap, the leftmost wins, and then the longest.
class AddedTokens {
 public:
  void add(AddedToken token);

  /// Calls use_text() with each stretch between the tokens, and appends those to `tokens` in turn.
  void split(std::string_view text, std::vector<int32_t>& tokens,
             const std::function<void(std::string_view)>& use_text) const;

  /// Whether a token starts in `before`, and ends where that does or in the text `after` it.
  bool reaches_end_of(std::string_view before, std::string_view after) const;

 private:
  /// The longest with which the text starts, or null.
  const AddedToken* token_at(std::string_view text) const;

  std::array<bool, 256> is_first_byte_{};
  /// Has each start of a token. One that is no token itself has an empty text.
  std::unordered_map<std::string, AddedToken> starts_;
};

}  // namespace convoy::bpe
