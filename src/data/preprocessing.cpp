#include "convoy/data/preprocessing.h"

#include <algorithm>

#include "convoy/base/text.h"
#include "convoy/data/features.h"

namespace convoy {
namespace {

/// The flag of `convert` that asks for a recorded step.
std::string flag_for(const std::string& key, const Tree& value) {
  std::string flag = "--" + replace_all(key, "_", "-");
  if (value.is(Tree::Kind::text)) return fmt::format("{} {}", flag, value.text());
  std::vector<std::string> numbers;
  for (const Tree& number : value.items()) numbers.push_back(format_real(number.real()));
  if (numbers.empty()) return flag;
  if (key == "window") return fmt::format("{}={}", flag, join(numbers, ":"));
  if (std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)) numbers.resize(1);
  return fmt::format("{} {}", flag, join(numbers, "x"));
}

std::string describe_step(const Tree& record, const std::string& key) {
  return (record.has(key) ? "with " : "without ") + flag_for(key, record.get(key));
}

/// Empty unless the data came from image files. convoy 0.1.0 dropped alpha, and did not record it.
std::string alpha_rule_in(const Tree& record) {
  const Tree& source = record.get("source");
  const bool is_of_files = source.is(Tree::Kind::text) && contains(source.text(), "image files");
  return is_of_files || record.has("had_transparency") ? record.text_or("alpha", "drop") : "";
}

/// The rule matters only for images with transparent pixels.
std::string alpha_difference(const PreparedData& a, const PreparedData& b) {
  const std::string first = alpha_rule_in(a.record);
  const std::string second = alpha_rule_in(b.record);
  const bool matters = a.record.has("had_transparency") || b.record.has("had_transparency");
  if (!matters || first.empty() || second.empty() || first == second) return "";
  return fmt::format("{} was made with --alpha {}, but {} with --alpha {}", a.name, first, b.name,
                     second);
}

std::vector<std::string> texts_in(const Tree& list) {
  return transformed(list.items(), [](const Tree& item) {
    return item.is(Tree::Kind::text) ? item.text() : to_json(item);
  });
}

/// Other names may mean the same, but the same names in another order do not.
std::string modality_difference(const PreparedData& a, const PreparedData& b) {
  const auto first = transformed(texts_in(a.record.get("modalities")), lowercase);
  const auto second = transformed(texts_in(b.record.get("modalities")), lowercase);
  if (first == second || !std::ranges::is_permutation(first, second)) return "";
  return fmt::format("{} has the channels {}, but {} has {}", a.name, join(first), b.name,
                     join(second));
}

}  // namespace

std::string feature_difference(const PreparedData& a, const PreparedData& b) {
  const std::vector<std::string> first = feature_names(feature_columns_in(a.record));
  const std::vector<std::string> second = feature_names(feature_columns_in(b.record));
  const auto [own, other] = std::ranges::mismatch(first, second);
  if (own == first.end() || other == second.end()) return "";
  return fmt::format("feature {} of {} is {}, but that of {} is {}", own - first.begin() + 1,
                     a.name, *own, b.name, *other);
}

std::string mask_difference(const PreparedData& a, const PreparedData& b) {
  // Masks with a palette are compared by their indices, or else with masks of colours by theirs.
  const bool have_values = a.record.has("mask_values") && b.record.has("mask_values");
  const auto levels_in = [&](const Tree& record) {
    return texts_in(
        record.get(have_values || !record.has("mask_colours") ? "mask_values" : "mask_colours"));
  };
  const std::vector<std::string> first = levels_in(a.record);
  const std::vector<std::string> second = levels_in(b.record);
  if (first.empty() || second.empty() || first == second) return "";
  return fmt::format("the classes of {} stand for the mask values {}, but those of {} for {}",
                     a.name, join_first(first, ", ", 12), b.name, join_first(second, ", ", 12));
}

std::string preprocessing_difference(const PreparedData& a, const PreparedData& b) {
  // A file from elsewhere is taken to hold raw values, at a spacing that is not known. Images that
  // had the right size needed no --fit.
  std::vector<std::string> keys{"window", "z_score"};
  const bool has_both = !a.record.is(Tree::Kind::null) && !b.record.is(Tree::Kind::null);
  if (has_both) keys.emplace_back("spacing");
  if (a.record.has("fit") && b.record.has("fit")) keys.emplace_back("fit");
  for (const std::string& key : keys) {
    const std::string first = describe_step(a.record, key);
    const std::string second = describe_step(b.record, key);
    if (first != second)
      return fmt::format("{} was made {}, but {} {}", a.name, first, b.name, second);
  }
  if (std::string features = feature_difference(a, b); !features.empty()) return features;
  const std::string modalities = modality_difference(a, b);
  return modalities.empty() ? alpha_difference(a, b) : modalities;
}

}  // namespace convoy
