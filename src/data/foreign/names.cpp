#include "convoy/data/foreign/names.h"

#include <array>
#include <cctype>
#include <cmath>

#include "convoy/base/files.h"
#include "convoy/base/text.h"

namespace convoy {
namespace {

constexpr std::array split_words{"train", "training",   "test", "testing", "val",
                                 "valid", "validation", "dev",  "eval"};

enum class CharacterKind { separator, letter, digit, beyond_ascii };

CharacterKind kind_of_character(unsigned char byte) {
  if (byte >= 0x80) return CharacterKind::beyond_ascii;
  if (std::isdigit(byte) != 0) return CharacterKind::digit;
  return std::isalpha(byte) != 0 ? CharacterKind::letter : CharacterKind::separator;
}

/// Empty where there is none.
std::string split_word_in(std::string_view name) {
  for (const std::string& word : words_in(name)) {
    for (std::string split : split_words) {
      const std::array spellings{split, 'x' + split, 'y' + split, split + 'x', split + 'y'};
      if (is_among(word, spellings)) return split;
    }
  }
  return "";
}

}  // namespace

std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words;
  unsigned char last = ' ';
  for (const unsigned char byte : name) {
    const CharacterKind kind = kind_of_character(byte);
    const bool starts_word =
        kind != kind_of_character(last) || (std::isupper(byte) != 0 && std::islower(last) != 0);
    last = byte;
    if (kind == CharacterKind::separator) continue;
    if (starts_word) words.emplace_back();
    words.back() += static_cast<char>(std::tolower(byte));
  }
  return words;
}

bool is_split_name(std::string_view name) {
  return !split_word_in(name).empty();
}

std::string split_named_in(std::string_view name) {
  const std::string split = split_word_in(name);
  return split.empty() ? "train" : split;
}

SplitRole role_of_split(std::string_view name) {
  const std::string split = split_word_in(name);
  if (split.empty()) return SplitRole::unknown;
  if (split.starts_with("train")) return SplitRole::training;
  return split.starts_with("test") ? SplitRole::test : SplitRole::validation;
}

std::string without_split_word(const std::string& name) {
  constexpr const char* separators = "_-./ ";
  const std::string split = split_word_in(name);
  if (split.empty()) return name;
  std::string rest = name;
  const size_t found = lowercase(name).find(split);
  const bool has_separator_after =
      rest.find_first_of(separators, found + split.size()) == found + split.size();
  rest.erase(found, split.size() + (has_separator_after ? 1 : 0));
  rest.erase(rest.find_last_not_of(separators) + 1);
  return rest.empty() ? name : rest;
}

bool is_person_name(const std::string& name) {
  const std::string letters = join(words_in(name), "");
  for (const std::string person : {"patient", "subject", "subj", "participant"}) {
    for (const char* ending :
         {"", "s", "id", "ids", "no", "nr", "num", "number", "name", "names"}) {
      if (letters == person + ending) return true;
    }
  }
  return false;
}

GroupHint group_hint_in(const std::string& name) {
  const std::string bare = without_split_word(name);
  const std::string letters = join(words_in(bare), "");
  if (letters == "groups") return GroupHint::groups;
  if (is_person_name(bare)) return GroupHint::people;
  const bool is_group = letters == "group" || letters == "groupid" || letters == "groupids";
  return is_group ? GroupHint::doubtful : GroupHint::none;
}

bool is_mask_name(const std::string& name) {
  const std::string bare = lowercase(without_split_word(name));
  return bare == "masks" || bare == "mask";
}

bool is_signals_name(const std::string& name) {
  return is_among(lowercase(without_split_word(name)),
                  {"signal", "signals", "spectra", "waveforms", "series"});
}

bool is_inputs_name(const std::string& name) {
  return is_signals_name(name) || is_among(lowercase(without_split_word(name)),
                                           {"x", "features", "data", "input", "inputs"});
}

bool is_targets_name(const std::string& name) {
  return lowercase(without_split_word(name)) == "targets";
}

bool is_field_name(const std::string& name) {
  return is_among(lowercase(without_split_word(name)), {"targets", "target", "y"});
}

bool is_array_named(const std::string& path, const std::string& asked) {
  const auto bare = [](Path name) {
    if (name.extension() == ".npy") name.replace_extension();
    return without_split_word(name.relative_path());
  };
  return bare(path) == bare(asked) ||
         (!contains(asked, "/") && bare(Path(path).filename()) == bare(asked));
}

double hot_position(const double* values, int64_t count, int64_t stride) {
  double found = NAN;
  int64_t others = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (values[i * stride] == 1) found = static_cast<double>(i);
    if (values[i * stride] != 0) ++others;
  }
  return others == 1 ? found : NAN;
}

bool could_be_classes(const std::vector<double>& values, int64_t width) {
  if (width == 1) return std::ranges::all_of(values, [](double x) { return x == std::floor(x); });
  for (size_t first = 0; first < values.size(); first += width) {
    if (std::isnan(hot_position(&values[first], width, 1))) return false;
  }
  return true;
}

bool is_label_name(std::string_view name) {
  const std::string split = split_word_in(name);
  const std::array<std::string, 9> spellings{"y",      'y' + split, split + 'y', "label",  "labels",
                                             "target", "targets",   "class",     "classes"};
  return std::ranges::any_of(words_in(name),
                             [&](const std::string& word) { return is_among(word, spellings); });
}

}  // namespace convoy
