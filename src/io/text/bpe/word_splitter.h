// The `pre_tokenizer` of a tokenizer.json. It cuts text into words, within which merges stay.
#pragma once

#include <functional>
#include <vector>

#include "convoy/base/tree.h"
#include "pattern.h"

namespace convoy::bpe {

class WordSplitter {
 public:
  using UseWord = std::function<void(std::string_view)>;

  /// Throws InputError.
  explicit WordSplitter(const Tree& pre_tokenizer);

  /// Calls use() with each word of a valid UTF-8 text.
  void split(std::string_view text, const UseWord& use) const;

  /// Finds a character, from that byte on, after which the text may be cut: its two sides then
  /// have the same words as the whole.
  std::optional<Span> find_break(std::string_view text, size_t from) const {
    return breaks_.find(text, from);
  }

 private:
  /// Cuts each piece that the step before it has made.
  struct Step {
    std::optional<Pattern> pattern;
    bool adds_space = false;  ///< To a piece that starts with none.
  };

  static std::vector<Step> read_steps(const Tree& pre_tokenizer);

  /// `searched` is the `text` with stand-ins.
  void split_from(size_t step, std::string_view text, std::string_view searched,
                  const UseWord& use) const;

  std::vector<Step> steps_;
  Pattern breaks_;
};

}  // namespace convoy::bpe
