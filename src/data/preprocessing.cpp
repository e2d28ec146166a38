#include "convoy/data/preprocessing.h"

#include <algorithm>

#include "convoy/base/text.h"

namespace convoy {
namespace {

/// The flag of `convert` that asks for a recorded step.
std::string flag_for(const std::string& key, const Tree& value) {
  std::string flag = "--" + replace_all(key, "_", "-");
  if (value.is(Tree::Kind::text)) return cat(flag, ' ', value.text());
  std::vector<std::string> numbers;
  for (const Tree& number : value.items()) numbers.push_back(cat(number.real()));
  if (numbers.empty()) return flag;
  if (key == "window") return cat(flag, '=', join(numbers, ":"));
  if (std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)) numbers.resize(1);
  return cat(flag, ' ', join(numbers, "x"));
}

std::string describe_step(const Tree& record, const std::string& key) {
  return (record.has(key) ? "with " : "without ") + flag_for(key, record.get(key));
}

}  // namespace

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
    if (first != second) return cat(a.name, " was made ", first, ", but ", b.name, ' ', second);
  }
  return "";
}

}  // namespace convoy
