#include "added_tokens.h"

#include "pattern.h"

namespace convoy::bpe {
namespace {

/// The text without the white space at its start, or at its end. U+180E no longer counts as such.
std::string_view without_first_blanks(std::string_view text) {
  static const Pattern visible(R"([\S\x{180e}])");
  const std::optional<Span> first = visible.find(text);
  return text.substr(first ? first->begin : text.size());
}

std::string_view without_last_blanks(std::string_view text) {
  static const Pattern last_visible(R"([\S\x{180e}](?=[^\S\x{180e}]*+\z))");
  const std::optional<Span> last = last_visible.find(text);
  return text.substr(0, last ? last->end : 0);
}

}  // namespace

void AddedTokens::add(AddedToken token) {
  is_first_byte_[static_cast<uint8_t>(token.text[0])] = true;
  for (size_t length = 1; length < token.text.size(); ++length) {
    starts_.try_emplace(token.text.substr(0, length));
  }
  AddedToken& place = starts_[token.text];
  place = std::move(token);
}

const AddedToken* AddedTokens::token_at(std::string_view text) const {
  if (!is_first_byte_[static_cast<uint8_t>(text[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  std::string start;
  for (const char byte : text) {
    const auto found = starts_.find(start += byte);
    if (found == starts_.end()) break;
    if (!found->second.text.empty()) longest = &found->second;
  }
  return longest;
}

void AddedTokens::split(std::string_view text, std::vector<int32_t>& tokens,
                        const std::function<void(std::string_view)>& use_text) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size() && !starts_.empty();) {
    const AddedToken* token = token_at(text.substr(at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    const std::string_view before = done < at ? Span{done, at}.of(text) : "";
    use_text(token->takes_blanks_before ? without_last_blanks(before) : before);
    tokens.push_back(token->number);
    at += token->text.size();
    done =
        token->takes_blanks_after ? text.size() - without_first_blanks(text.substr(at)).size() : at;
  }
  use_text(text.substr(done));
}

bool AddedTokens::reaches_end_of(std::string_view before, std::string_view after) const {
  const std::string both = std::string(before).append(after);
  for (size_t at = 0; at < before.size(); ++at) {
    const AddedToken* token = token_at(std::string_view(both).substr(at));
    if (token != nullptr && at + token->text.size() >= before.size()) return true;
  }
  return false;
}

}  // namespace convoy::bpe
