// Regular expressions over UTF-8, with PCRE2.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;

namespace convoy::bpe {

/// A part of a text, in bytes.
struct Span {
  size_t begin = 0;
  size_t end = 0;

  std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
};

/// Classes such as \s and \p{L} go by Unicode's properties. Many threads may search at once. Texts
/// must be valid UTF-8, which is not checked.
class Pattern {
 public:
  /// The `expression` must be valid, and never match an empty text.
  explicit Pattern(std::string_view expression);

  /// The first match from that byte on, which must start a character.
  std::optional<Span> find(std::string_view text, size_t from = 0) const;

  /// Calls use() with each match and with each stretch between matches, in order.
  template <class Use>
  void isolate(std::string_view text, const Use& use) const {
    for (size_t done = 0; done < text.size();) {
      const Span match = find(text, done).value_or(Span{text.size(), text.size()});
      if (done < match.begin) use(Span{done, match.begin});
      if (match.begin < match.end) use(match);
      done = match.end;
    }
  }

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace convoy::bpe
