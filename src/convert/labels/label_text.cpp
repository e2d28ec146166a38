#include "label_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>

#include "convoy/base/text.h"
#include "convoy/data/foreign/names.h"

namespace convoy {
namespace {

using LabelParts = std::vector<std::string>;

/// The labels of a table, each cut at one separator.
class CutLabels {
 public:
  CutLabels(const std::vector<std::string>& labels, char separator) {
    for (const std::string& label : labels) {
      LabelParts parts = list_parts(label, separator);
      if (parts.empty()) continue;
      first_parts_.insert(parts.front());
      later_parts_.insert(parts.begin() + 1, parts.end());
      parts_.insert(parts.begin(), parts.end());
      lengths_.insert(parts.size());
      if (parts.size() > 1) lists_.emplace_back(label, parts);
      labels_.insert(std::move(parts));
    }
  }

  /// The first label with several parts that passes `test`, if more than half of those do.
  template <class Test>
  std::optional<std::string> where_most(const Test& test) const {
    const auto passes = [&](const auto& list) { return test(list.second); };
    if (2 * std::ranges::count_if(lists_, passes) <= std::ssize(lists_)) return std::nullopt;
    return std::ranges::find_if(lists_, passes)->first;
  }

  bool is_label(const std::string& part) const { return labels_.contains({part}); }

  /// Whether it starts one label and comes later in another, as the parts of a name seldom do.
  bool is_first_and_later(const std::string& part) const {
    return first_parts_.contains(part) && later_parts_.contains(part);
  }

  /// Whether it is another label with one part more, among labels of many lengths that are made of
  /// few parts. "rotten apple" beside "apple" is not enough.
  bool is_combination(const LabelParts& parts) const {
    if (labels_.size() <= parts_.size() || lengths_.size() < 3) return false;
    return labels_.contains({parts.begin() + 1, parts.end()}) ||
           labels_.contains({parts.begin(), parts.end() - 1});
  }

 private:
  std::set<LabelParts> labels_;
  std::vector<std::pair<std::string, LabelParts>> lists_;
  std::set<std::string> parts_;
  std::set<std::string> first_parts_;
  std::set<std::string> later_parts_;
  std::set<size_t> lengths_;
};

/// "['rust', 'scab']" as Python prints a list, or "[3, 17]".
bool is_bracketed_list(std::string_view label) {
  return label.starts_with('[') && label.ends_with(']') &&
         label.find_first_of(",'\"") != std::string::npos;
}

/// Whether one of the labels has it between two other characters.
bool has_inside(const std::vector<std::string>& labels, char separator) {
  return std::ranges::any_of(labels, [&](const std::string& label) {
    return label.find(separator, 1) < label.size() - 1;
  });
}

/// The texts between quotes of either kind.
LabelParts quoted_parts(std::string_view list) {
  LabelParts parts;
  for (size_t open = 0; (open = list.find_first_of("'\"", open)) != std::string::npos;) {
    const size_t close = std::min(list.find(list[open], open + 1), list.size());
    const std::string_view part = trim(list.substr(open + 1, close - open - 1));
    if (!part.empty()) parts.emplace_back(part);
    open = close + 1;
  }
  return parts;
}

/// What follows the first space: " kg" of "12.5 kg".
std::string_view unit_of(std::string_view label) {
  return label.substr(std::min(label.find(' '), label.size()));
}

/// Also with a `unit`, a currency, or separators for thousands as in "1,234.5".
std::optional<double> measured_value(std::string_view label, std::string_view unit) {
  if (unit_of(label) == unit) label.remove_suffix(unit.size());
  for (const std::string_view currency : {"$", "€", "£"}) {
    if (label.starts_with(currency)) label.remove_prefix(currency.size());
  }
  if (!contains(label, ",") || !contains(label, ".")) return number_in(label);
  return number_in(replace_all(label, label.find(',') < label.find('.') ? "," : ".", ""));
}

std::optional<std::string> find_list_by(char separator, const std::vector<std::string>& labels) {
  const CutLabels cut(labels, separator);
  const auto is_label = [&](const std::string& part) { return cut.is_label(part); };
  const auto moves = [&](const std::string& part) { return cut.is_first_and_later(part); };
  const auto is_number = [](const std::string& part) { return number_in(part).has_value(); };
  return cut.where_most([&](const LabelParts& parts) {
    if (std::ranges::all_of(parts, is_label) || cut.is_combination(parts)) return true;
    // "3+4" is a Gleason score, and "1/2" a fraction.
    if (contains(", ", {&separator, 1}) && std::ranges::all_of(parts, is_number)) return true;
    return separator == ',' &&
           (std::ranges::any_of(parts, is_label) || std::ranges::any_of(parts, moves));
  });
}

}  // namespace

std::optional<double> number_in(std::string_view cell) {
  if (cell.ends_with('%')) cell = trim(cell.substr(0, cell.size() - 1));
  if (cell.starts_with('+')) cell.remove_prefix(1);
  if (cell.empty() || cell.find_first_not_of("0123456789+-.,eE") != std::string::npos) return {};
  const std::string text = replace_all(cell, ",", ".");
  const char* end = text.data() + text.size();
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

std::string without_zero_fraction(std::string_view cell, bool has_decimal_comma) {
  constexpr double largest_exact = 1e15;
  const bool has_fraction = contains(cell, ".") || contains(lowercase(cell), "e+") ||
                            (has_decimal_comma && contains(cell, ","));
  // "1." is an ordinal in many languages.
  const bool ends_in_digit = has_fraction && cell.back() >= '0' && cell.back() <= '9';
  const std::optional<double> value = ends_in_digit ? number_in(cell) : std::nullopt;
  const bool is_whole = value && *value == std::floor(*value) && std::abs(*value) < largest_exact;
  return is_whole ? fmt::to_string(static_cast<int64_t>(*value)) : std::string(cell);
}

bool is_missing_value(std::string_view cell) {
  constexpr std::array marks{"",        "NA",    "N/A",    "n/a",   "#N/A",
                             "<NA>",    "nan",   "NaN",    "NULL",  "#DIV/0!",
                             "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"};
  return is_among(cell, marks);
}

bool is_quantity_heading(std::string_view heading) {
  constexpr std::array quantities{"age",      "boneage",     "angle",  "area",   "bmi",  "count",
                                  "distance", "duration",    "height", "length", "mass", "price",
                                  "speed",    "temperature", "weight", "width",  "yield"};
  const std::vector<std::string> words = words_in(heading);
  const auto has_any = [&](const auto& wanted) {
    return std::ranges::find_first_of(words, wanted) != words.end();
  };
  return has_any(quantities) && !has_any(std::array{"class", "group", "bin", "category", "id"});
}

bool is_written_quantity(std::string_view cell) {
  if (measured_value(cell, unit_of(cell))) return true;
  const std::string_view number = cell.substr(0, cell.find_first_not_of("0123456789.,+-"));
  return (contains(number, ".") && number_in(number)) ||
         (!cell.empty() && cell.find_first_not_of("0123456789.,'") == std::string::npos);
}

std::optional<std::string> find_measurement(const std::vector<std::string>& labels) {
  size_t numbers = 0;
  std::optional<std::string> fraction;
  for (const std::string& label : labels) {
    const std::optional<double> value = measured_value(label, unit_of(labels.front()));
    if (value) ++numbers;
    if (value && *value != std::floor(*value) && !fraction) fraction = label;
  }
  return 2 * numbers > labels.size() ? fraction : std::nullopt;
}

std::optional<bool> indicator_in(std::string_view cell) {
  const std::string word = lowercase(cell);
  if (is_among(word, {"true", "yes"}) || number_in(word) == 1) return true;
  if (is_among(word, {"false", "no"}) || number_in(word) == 0) return false;
  return std::nullopt;
}

bool is_indicator_cell(std::string_view cell) {
  return cell.empty() || indicator_in(cell).has_value() || number_in(cell) == -1;
}

std::optional<char> find_list_separator(const std::vector<std::string>& labels) {
  if (std::ranges::any_of(labels, is_bracketed_list)) return '[';
  for (const char separator : {'|', ';'}) {
    if (has_inside(labels, separator)) return separator;
  }
  for (const char separator : {',', ' ', '+', '/', '&', '\n'}) {
    if (find_list_by(separator, labels)) return separator;
  }
  return std::nullopt;
}

char likeliest_list_separator(const std::vector<std::string>& labels) {
  const std::optional<char> evident = find_list_separator(labels);
  if (evident && evident != ' ') return *evident;
  for (const char separator : {',', '\n', ' ', '+', '/', '&'}) {
    if (has_inside(labels, separator)) return separator;
  }
  return '|';
}

std::vector<std::string> list_parts(std::string_view list, char separator) {
  if (separator == '[') {
    if (!list.starts_with('[') || !list.ends_with(']')) return list_parts(list, ',');
    const std::string_view inside = trim(list.substr(1, list.size() - 2));
    const bool is_quoted = inside.starts_with('\'') || inside.starts_with('"');
    return is_quoted ? quoted_parts(inside) : list_parts(inside, ',');
  }
  LabelParts parts;
  for (const std::string& part : split(list, separator)) {
    if (!trim(part).empty()) parts.emplace_back(trim(part));
  }
  return parts;
}

}  // namespace convoy
