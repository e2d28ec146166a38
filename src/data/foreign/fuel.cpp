#include <set>

#include "locate.h"

namespace convoy {
namespace {

/// One row of the attribute.
struct FuelEntry {
  std::string split;
  std::string source;
  Range rows;
  std::string indices;  ///< The path of an array that lists the rows instead.
};

std::vector<FuelEntry> available_entries(const h5::File& file) {
  const Tree columns = file.attribute_columns("split");
  for (const char* name : {"split", "source", "start", "stop", "available"}) {
    if (!columns.get(name).is(Tree::Kind::list)) return {};
  }
  std::vector<FuelEntry> entries;
  for (size_t row = 0; row < columns.at("split").items().size(); ++row) {
    const auto cell = [&](const char* name) -> const Tree& {
      return columns.at(name).items()[row];
    };
    if (cell("available").integer() == 0) continue;
    entries.push_back({cell("split").text(),
                       cell("source").text(),
                       {cell("start").integer(), cell("stop").integer()},
                       columns.get("indices").is(Tree::Kind::list) ? cell("indices").text() : ""});
  }
  return entries;
}

std::vector<int64_t> read_indices(const h5::Array& array) {
  std::vector<int64_t> indices;
  visit_list(array, [&](const Tree& index) { indices.push_back(index.integer()); });
  indices.shrink_to_fit();
  return indices;
}

RowChoice rows_of(const h5::File& file, const FuelEntry& entry) {
  const h5::Array array = file.array(entry.source);
  const int64_t stored = array.shape().empty() ? 0 : array.shape()[0];
  RowChoice choice;
  Range reach = entry.rows;
  if (entry.indices.empty()) {
    choice.range = entry.rows;
  } else {
    choice.list = read_indices(file.array(entry.indices));
    reach = choice.reach(0);
  }
  if (!reach.empty() && reach.begin >= 0 && reach.end <= stored) return choice;
  array.place().fail(
      "the attribute `split` gives '{}' the rows from {} to {}, but the array has {}", entry.split,
      reach.begin, reach.end, stored);
}

bool holds_images(const h5::Array& array) {
  return array.is_ragged() || (array.holds_numbers() && array.shape().size() >= 3);
}

/// The source that was `named`, else the only one that `suits`, else the one of the `usual` name.
template <class Suits>
const FuelEntry* choose_source(const h5::File& file, const std::vector<FuelEntry>& entries,
                               const std::string& named, const char* usual, const Suits& suits) {
  std::vector<const FuelEntry*> found;
  std::vector<std::string> all;
  for (const FuelEntry& entry : entries) {
    all.push_back(entry.source);
    const bool is_named = named == entry.source || named == '/' + entry.source;
    if (named.empty() ? suits(file.array(entry.source)) : is_named) found.push_back(&entry);
  }
  if (found.size() == 1) return found[0];
  if (found.empty() && named.empty()) return nullptr;
  for (const FuelEntry* entry : found) {
    if (entry->source == usual) return entry;
  }
  file.place().fail("the split '{}' has the sources {}; name two of them as `inputs` and `labels`",
                    entries[0].split, join(all));
}

}  // namespace

std::vector<std::string> fuel_splits(const h5::File& file) {
  std::set<std::string> names;
  for (const FuelEntry& entry : available_entries(file)) names.insert(entry.split);
  return {names.begin(), names.end()};
}

Arrays fuel_arrays(const h5::File& file, const std::string& split,
                   const DatasetLocation& location) {
  const std::vector<FuelEntry> entries = filtered(
      available_entries(file), [&](const FuelEntry& entry) { return entry.split == split; });
  const FuelEntry* images = choose_source(file, entries, location.inputs, "features", holds_images);
  if (images == nullptr) {
    file.place().fail("no source of the split '{}' holds images, with 3 to 5 axes", split);
  }
  const FuelEntry* labels = choose_source(
      file, entries, location.labels, "targets",
      [](const h5::Array& array) { return array.holds_numbers() && array.shape().size() <= 2; });
  Arrays arrays{.name = split, .images = images->source, .image_rows = rows_of(file, *images)};
  if (labels == nullptr) return arrays;
  arrays.labels = labels->source;
  arrays.label_rows = rows_of(file, *labels);
  return arrays;
}

}  // namespace convoy
