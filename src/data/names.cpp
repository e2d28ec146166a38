#include "convoy/data/names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "convoy/base/text.h"

namespace convoy {
namespace {

constexpr std::array split_words{"train", "training",   "test", "testing", "val",
                                 "valid", "validation", "dev",  "eval"};

/// "xTrain_2" is "x", "train".
std::vector<std::string> words_in(std::string_view name) {
  std::string spaced;
  for (const unsigned char letter : name) {
    const bool after_small = !spaced.empty() && std::islower(spaced.back()) != 0;
    if (std::isupper(letter) != 0 && after_small) spaced += ' ';
    spaced += std::isalpha(letter) != 0 ? static_cast<char>(letter) : ' ';
  }
  return split(lowercase(spaced), ' ');
}

/// Empty where there is none.
std::string split_word_in(std::string_view name) {
  for (const std::string& word : words_in(name)) {
    for (std::string split : split_words) {
      const std::array spellings{split, 'x' + split, 'y' + split, split + 'x', split + 'y'};
      if (std::ranges::count(spellings, word) > 0) return split;
    }
  }
  return "";
}

}  // namespace

bool is_split_name(std::string_view name) {
  return !split_word_in(name).empty();
}

std::string split_named_in(std::string_view name) {
  const std::string split = split_word_in(name);
  return split.empty() ? "train" : split;
}

bool is_label_name(std::string_view name) {
  const std::string split = split_word_in(name);
  const std::array<std::string, 9> spellings{"y",      'y' + split, split + 'y', "label",  "labels",
                                             "target", "targets",   "class",     "classes"};
  return std::ranges::any_of(words_in(name), [&](const std::string& word) {
    return std::ranges::count(spellings, word) > 0;
  });
}

}  // namespace convoy
