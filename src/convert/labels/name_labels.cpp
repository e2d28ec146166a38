// Labels that are part of the images' file names, as in cat.12.jpg.
#include "labelling.h"

#include <algorithm>
#include <regex>

#include "convoy/base/error.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/text/utf8.h"

namespace convoy {
namespace {

std::string_view without_last(std::string_view text, std::string_view characters) {
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

/// "cat" of "cat.12.jpg", "cat_12.jpg", "cat12.jpg" and "cat (12).jpg".
std::string name_without_number(std::string_view name) {
  name.remove_suffix(image_extension_length(name));
  return std::string(without_last(without_last(without_last(name, ")"), "0123456789"), " ._-("));
}

std::regex compiled_pattern(const std::string& pattern) {
  const char* fix = "give one with the label in brackets, as in '^([a-z]+)_'";
  try {
    std::regex compiled(pattern);
    if (compiled.mark_count() > 0) return compiled;
  } catch (const std::regex_error&) {
    throw InputError("--label-pattern '{}' is not a regular expression; {}", pattern, fix);
  }
  throw InputError("--label-pattern '{}' does not say which part is the label; {}", pattern, fix);
}

/// For each item; empty where its name holds none.
std::vector<std::string> labels_in_names(const std::vector<Item>& items,
                                         const std::string& pattern) {
  const std::regex compiled = pattern.empty() ? std::regex() : compiled_pattern(pattern);
  std::vector<std::string> labels;
  labels.reserve(items.size());
  for (const Item& item : items) {
    const std::string name(base_name(item.file));
    std::smatch match;
    if (!pattern.empty()) std::regex_search(name, match, compiled);
    labels.push_back(pattern.empty() ? name_without_number(name) : match.str(1));
  }
  return labels;
}

/// Empties the labels of a held-out split that has only one, which no other split has. That is the
/// "img" of "test/img_1.jpg", and no class.
void clear_common_prefixes(const Catalogue& catalogue, std::vector<std::string>& labels) {
  std::map<int32_t, std::set<std::string>> by_split;
  for (size_t index = 0; index < labels.size(); ++index) {
    if (!labels[index].empty()) by_split[catalogue.items[index].split].insert(labels[index]);
  }
  std::set<int32_t> unlabelled;
  for (const auto& [split, own] : by_split) {
    const std::string& label = *own.begin();
    const auto has_it = [&](const auto& entry) { return entry.second.contains(label); };
    if (by_split.size() > 1 && own.size() == 1 && std::ranges::count_if(by_split, has_it) == 1 &&
        role_of_split(catalogue.splits[split]) != SplitRole::training) {
      unlabelled.insert(split);
    }
  }
  for (size_t index = 0; index < labels.size(); ++index) {
    if (unlabelled.contains(catalogue.items[index].split)) labels[index].clear();
  }
}

}  // namespace

void check_label_pattern(const std::string& pattern) {
  if (!pattern.empty()) compiled_pattern(pattern);
}

void apply_name_labels(const ConvertOptions& options, Catalogue& catalogue) {
  const std::string& pattern = options.label_rules.pattern;
  if (!options.label_rules.uses_names()) return;
  std::vector<std::string> labels = labels_in_names(catalogue.items, pattern);
  if (pattern.empty()) clear_common_prefixes(catalogue, labels);
  std::set<int32_t> labelled_splits;
  for (size_t index = 0; index < labels.size(); ++index) {
    if (!labels[index].empty()) labelled_splits.insert(catalogue.items[index].split);
  }
  const std::string cause = pattern.empty() ? "its name has no label before its number"
                                            : "its name does not match --label-pattern";
  if (labelled_splits.empty()) {
    throw InputError("no image has a label in its name. The first is {}: {}",
                     catalogue.items.front().name(), cause);
  }
  for (size_t index = 0; index < labels.size(); ++index) {
    Item& item = catalogue.items[index];
    if (!labels[index].empty()) {
      item.label = catalogue.classes.add(as_utf8(labels[index]));
    } else if (labelled_splits.contains(item.split)) {
      catalogue.refuse_or_skip(item, options.skip_bad, cause, "rename it");
    }
  }
  catalogue.pads_class_numbers = true;
}

}  // namespace convoy
