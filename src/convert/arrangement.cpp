#include "arrangement.h"

#include <algorithm>

#include "carrying.h"
#include "convoy/base/error.h"
#include "convoy/data/foreign/names.h"

namespace convoy {
namespace {

using ItemsBySplit = std::map<std::string, std::vector<Item*>>;

/// Pads them with zeros if all are numbers and stay distinct, so that they sort by value.
void pad_numbers(std::map<int32_t, std::string>& names) {
  size_t width = 0;
  for (const auto& [number, name] : names) {
    if (!is_digits(name)) return;
    width = std::max(width, name.size());
  }
  std::map<int32_t, std::string> padded = names;
  std::set<std::string> distinct;
  for (auto& [number, name] : padded) distinct.insert(name.insert(0, width - name.size(), '0'));
  if (distinct.size() == names.size()) names = padded;
}

/// Returns the classes, and relabels `items` with places in that list. Where the source numbered
/// its classes they keep that order, and else they are sorted.
std::vector<std::string> number_classes(const Catalogue& catalogue, std::vector<Item>& items) {
  std::map<int32_t, std::string> names;
  for (const int32_t label : catalogue.declared_classes) names[label] = catalogue.classes[label];
  for (const Item& item : items) {
    if (item.is_left_out || item.label == no_name) continue;
    names.try_emplace(item.label, catalogue.classes[item.label]);
  }
  if (catalogue.pads_class_numbers) pad_numbers(names);
  std::vector<std::pair<int32_t, std::string>> order(names.begin(), names.end());
  if (catalogue.declared_classes.size() < names.size()) {
    std::ranges::sort(order, {}, [](const auto& entry) { return entry.second; });
  }
  std::vector<std::string> classes;
  std::vector<int32_t> places(catalogue.classes.size(), no_name);
  for (const auto& [label, name] : order) {
    places[label] = static_cast<int32_t>(classes.size());
    classes.push_back(name);
  }
  for (Item& item : items) {
    if (item.label != no_name) item.label = places[item.label];
  }
  return classes;
}

/// Each split's items are in the order of its rows.
ItemsBySplit by_split(std::vector<Item>& items, const Names& splits) {
  ItemsBySplit sorted;
  for (Item& item : items) {
    if (!item.is_left_out) sorted[splits[item.split]].push_back(&item);
  }
  for (auto& [name, rows] : sorted) std::ranges::stable_sort(rows, {}, &Item::file);
  return sorted;
}

void require_rows(const Catalogue& catalogue, const ItemsBySplit& splits) {
  for (const Item& item : catalogue.items) {
    if (!item.is_bad || splits.contains(catalogue.splits[item.split])) continue;
    throw InputError("no image of the split {} could be converted. The last one failed as {}",
                     catalogue.splits[item.split], catalogue.skipped.back());
  }
  if (splits.empty()) throw InputError("no image is left to convert");
}

/// With as many for each row as any has.
std::vector<std::string> captions_of(const std::vector<Item*>& rows, const Catalogue& catalogue) {
  size_t width = 0;
  for (const Item* item : rows) {
    if (item->captions != no_name)
      width = std::max(width, catalogue.captions[item->captions].size());
  }
  std::vector<std::string> all(rows.size() * width);
  for (size_t row = 0; row < rows.size(); ++row) {
    if (rows[row]->captions == no_name) continue;
    std::ranges::copy(catalogue.captions[rows[row]->captions], &all[row * width]);
  }
  return all;
}

/// None for a split in which no target is known, such as a competition's test split.
std::vector<float> targets_of(const std::vector<Item*>& rows, const TargetTable& targets) {
  std::vector<float> all;
  const std::vector<float> unknown(targets.width, NAN);
  for (const Item* item : rows) {
    append(all, item->targets == no_name ? std::span(unknown) : targets.row(item->targets));
  }
  if (std::ranges::all_of(all, [](float value) { return std::isnan(value); })) all.clear();
  return all;
}

SplitHeader split_header(const std::string& name, const std::vector<Item*>& rows,
                         const Catalogue& catalogue) {
  check_split_name(name);
  SplitHeader split{.name = name,
                    .rows = std::ssize(rows),
                    .captions = captions_of(rows, catalogue),
                    .arrays = carried_formats(rows)};
  if (const TargetTable& targets = catalogue.targets; targets.replace_labels && targets.kind) {
    split.targets = targets_of(rows, targets);
    split.target_kind = enum_name(*targets.kind);
  }
  const auto is_labelled = [](const Item* item) { return item->label != no_name; };
  const auto has_file = [](const Item* item) { return !item->file.empty(); };
  const auto has_group = [](const Item* item) { return item->group != no_name; };
  const bool labels = std::ranges::all_of(rows, is_labelled);
  const bool files = std::ranges::any_of(rows, has_file);
  const bool groups = std::ranges::any_of(rows, has_group) &&
                      std::ranges::count(split.arrays, "groups", &ArrayFormat::name) == 0;
  for (const Item* item : rows) {
    if (labels) split.labels.push_back(item->label);
    const std::vector<std::string>& ids = item->reader->row_names;
    if (files || !ids.empty()) split.names.push_back(files ? item->file : ids[item->position]);
    if (groups) split.groups.push_back(has_group(item) ? catalogue.groups[item->group] : "");
  }
  return split;
}

void warn_of_divided_groups(const Names& groups, const std::vector<Item>& items,
                            std::vector<std::string>& warnings) {
  std::map<int32_t, int32_t> split_of_group;
  std::set<std::string> divided;
  for (const Item& item : items) {
    if (item.is_left_out || item.group == no_name) continue;
    const int32_t first = split_of_group.emplace(item.group, item.split).first->second;
    if (first != item.split) divided.insert(groups[item.group]);
  }
  if (divided.empty()) return;
  warnings.push_back(fmt::format(
      "the source's own splits share {}, so test results will look better than they are: {}",
      count_of(std::ssize(divided), "group"), join_first({divided.begin(), divided.end()})));
}

/// As when a table numbers the classes that folders name.
void warn_of_untrained_classes(const DatasetHeader& header, std::vector<std::string>& warnings) {
  std::set<int32_t> trained;
  std::set<int32_t> untrained;
  for (const SplitHeader& split : header.splits) {
    const bool trains = split_named_in(split.name).starts_with("train");  // Folds too.
    (trains ? trained : untrained).insert(split.labels.begin(), split.labels.end());
  }
  if (trained.empty()) return;
  for (const int32_t label : trained) untrained.erase(label);
  if (untrained.empty()) return;
  const auto names = transformed(untrained, [&](int32_t label) { return header.classes[label]; });
  warnings.push_back(
      fmt::format("the split train lacks {} of the classes that other splits have: {}",
                  names.size(), join_first(names)));
}

}  // namespace

Arrangement arrange(const Catalogue& catalogue, const Partition& partition) {
  std::vector<Item> items = catalogue.items;
  Names names = catalogue.splits;
  Arrangement result{.header = {.classes = number_classes(catalogue, items)}};
  if (result.header.classes.empty()) result.header.classes = catalogue.output_names;
  ItemsBySplit splits = by_split(items, names);
  require_rows(catalogue, splits);
  if (partition.is_asked()) {
    share_out(partition, catalogue, splits.at(split_to_share(keys_of(splits), partition)), names);
    splits = by_split(items, names);
  }
  result.places.resize(items.size());
  for (const auto& [name, rows] : splits) {
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      result.places[rows[row] - items.data()] = {result.header.splits.size(), row};
    }
    result.header.splits.push_back(split_header(name, rows, catalogue));
    result.sizes.push_back({name, std::ssize(rows)});
  }
  warn_of_divided_groups(catalogue.groups, items, result.warnings);
  warn_of_untrained_classes(result.header, result.warnings);
  return result;
}

void check_split_name(const std::string& name) {
  const bool is_reserved =
      is_among(name, {"", ".", "classes", "vocabulary", "tokenizer"}) || name.starts_with("not-");
  if (!is_reserved && name.find_first_of("/:") == std::string::npos) return;
  throw InputError("a split cannot be named '{}'; choose a name such as train or val", name);
}

}  // namespace convoy
