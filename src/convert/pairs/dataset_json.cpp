#include "dataset_json.h"

#include "convoy/base/error_context.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/tree.h"

namespace convoy {
namespace {

/// nnU-Net also takes numbers in quotes.
int64_t label_value(const Tree& value) {
  if (value.is(Tree::Kind::text) && is_digits(value.text())) return leading_integer(value.text());
  if (value.is(Tree::Kind::integer) && value.integer() >= 0) return value.integer();
  throw InputError("a label is {}, and no whole number from 0 up", value.describe());
}

/// Version 1 has `"1": "liver"`. Version 2 has `"liver": 1`, or a list for a region of several
/// values, which are then named by their numbers.
std::map<int64_t, std::string> labels_in(const Tree& table) {
  std::map<int64_t, std::string> labels;
  for (size_t i = 0; i < table.keys().size(); ++i) {
    const std::string& key = table.keys()[i];
    const Tree& value = table.items()[i];
    if (is_digits(key) && value.is(Tree::Kind::text)) {
      labels[leading_integer(key)] = value.text();
    } else if (value.items().size() <= 1) {
      labels[label_value(value.items().empty() ? value : value.items()[0])] = key;
    } else {
      for (const int64_t part : transformed(value.items(), label_value))
        labels.try_emplace(part, fmt::to_string(part));
    }
  }
  return labels;
}

std::vector<std::string> modalities_in(const Tree& table) {
  std::map<int64_t, std::string> names;
  for (const std::string& key : table.keys()) names[leading_integer(key)] = table.at(key).text();
  return transformed(names, [](const auto& entry) { return entry.second; });
}

}  // namespace

DatasetJson parse_dataset_json(const std::string& text, const std::string& file) {
  const Tree json = parse_json(text, file, input_limit::json_values);
  if (!json.has("channel_names") && !json.has("modality") &&
      !json.get("labels").has("background") && !json.get("labels").has("0")) {
    return {};
  }
  return while_reading(file, [&] {
    return DatasetJson{
        file, labels_in(json.get("labels")),
        modalities_in(json.get(json.has("modality") ? "modality" : "channel_names"))};
  });
}

}  // namespace convoy
