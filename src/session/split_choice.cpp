#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/text.h"
#include "convoy/data/describe.h"
#include "convoy/data/foreign/names.h"
#include "convoy/session/sources.h"

namespace convoy {
namespace {

/// As a job file gives it: "FILE:SPLIT", or a table where more is said.
Tree source_value(const DatasetLocation& data, const std::string& written) {
  Tree table = Tree::table({{"file", written}});
  for (const auto& [key, value] : {std::pair{"split", data.split},
                                   {"inputs", data.inputs},
                                   {"labels", data.labels},
                                   {"layout", data.layout}}) {
    if (!value.empty()) table.set(key, value);
  }
  if (data.first_label != 0) table.set("first_label", data.first_label);
  if (table.keys() == std::vector<std::string>{"file", "split"})
    return fmt::format("{}:{}", written, data.split);
  return table.keys().size() == 1 && !contains(written, ":") ? written : table;
}

std::vector<std::string> splits_for(SplitRole role, const std::vector<std::string>& splits) {
  return filtered(splits, [&](const std::string& name) { return role_of_split(name) == role; });
}

std::string choose_training_split(const Path& file, const std::vector<std::string>& splits) {
  if (splits.size() == 1) return splits[0];
  if (std::ranges::count(splits, "train") > 0) return "train";
  const std::vector<std::string> named = splits_for(SplitRole::training, splits);
  if (named.size() == 1) return named[0];
  throw InputError("it has the splits {}; name the one to train on, as in --data {}:{}",
                   join(splits), file, named.empty() ? splits[0] : named[0]);
}

/// Of several, the one that is numbered like the training split, as "val2017" is like "train2017",
/// and then the shortest. Empty where there is none.
std::string choose_held_out_split(SplitRole role, const std::vector<std::string>& splits,
                                  const std::string& train) {
  const auto number_of = [](const std::string& name) {
    return name.substr(name.find_last_not_of("0123456789") + 1);
  };
  std::vector<std::string> named = splits_for(role, splits);
  std::erase(named, train);
  if (named.empty()) return "";
  return std::ranges::min(named, {}, [&](const std::string& name) {
    return std::pair(number_of(name) != number_of(train), name.size());
  });
}

/// The same arrays of another split: "/X_val" for "/X_train". Nothing where their names do not
/// tell.
std::optional<DatasetLocation> in_split(DatasetLocation data, const std::string& train,
                                        const std::string& split) {
  if (!data.split.empty()) data.split = split;
  for (std::string* path : {&data.inputs, &data.labels}) {
    // Fuel's splits share their arrays.
    if (path->empty() || splits_of({.file = data.file, .inputs = *path}).size() > 1) continue;
    if (!contains(*path, train)) return std::nullopt;
    *path = replace_all(*path, train, split);
  }
  return data;
}

}  // namespace

Tree choose_splits(const DatasetLocation& data, const std::string& written) {
  const std::vector<std::string> own = splits_of(data);
  const auto has = [&](const char* name) { return std::ranges::count(own, name) > 0; };
  const bool has_folds = data.split.empty() && has("fold0") && !has("train");
  const std::string train = has_folds ? "fold0" : choose_training_split(data.file, own);
  DatasetLocation located = data;
  if (data.inputs.empty() || own.size() > 1) located.split = train;

  Tree chosen = Tree::table({{"train", source_value(has_folds ? data : located, written)}});
  if (has_folds) chosen.set("fold", 0);
  const std::vector<std::string> splits = splits_of({.file = data.file, .content = data.content});
  for (const auto& [key, role] :
       {std::pair{"eval", SplitRole::validation}, {"test", SplitRole::test}}) {
    const std::string split = choose_held_out_split(role, splits, train);
    if (split.empty() || (has_folds && role == SplitRole::validation)) continue;
    if (const auto held_out = in_split(located, train, split)) {
      chosen.set(key, source_value(*held_out, written));
    }
  }
  return chosen;
}

}  // namespace convoy
