#include "array_names.h"

#include <set>

#include "convoy/base/error.h"
#include "convoy/data/foreign/names.h"

namespace convoy {
namespace {

using ArrayPaths = std::vector<std::string>;

std::string last_part_of(const std::string& path) {
  return Path(path).filename();
}

/// The paths of a split's arrays of numbers.
ArrayPaths paths_in_split(const h5::File& file, const std::string& split) {
  if (!has_own_layout(file)) {
    return filtered(numeric_array_paths(file),
                    [&](const std::string& path) { return split_named_in(path) == split; });
  }
  const std::string group =
      is_file_of_arrays(file) ? fmt::format("/{}/{}", split, named_arrays_group) : '/' + split;
  if (file.kind_of(group) != h5::Kind::group) return {};
  ArrayPaths paths;
  for (const std::string& name : file.group(group).children()) {
    const std::string path = fmt::format("{}/{}", group, name);
    if (file.has_array(path) && file.array(path).holds_numbers()) paths.push_back(path);
  }
  return paths;
}

/// Those that are called exactly so, and else those whose names differ by a split's.
ArrayPaths paths_named(const ArrayPaths& paths, const std::string& name) {
  ArrayPaths exact = filtered(
      paths, [&](const std::string& path) { return path == name || last_part_of(path) == name; });
  if (!exact.empty()) return exact;
  return filtered(paths, [&](const std::string& path) { return is_array_named(path, name); });
}

bool holds_integer_pixels(const h5::Array& array) {
  return array.shape().size() >= 3 && (array.holds(DType::u8) || array.holds(DType::u16));
}

}  // namespace

bool is_file_of_arrays(const h5::File& file) {
  const Tree version = file.attribute("format_version");
  return version.is(Tree::Kind::integer) && version.integer() == arrays_format_version;
}

bool reads_arrays_alone(const h5::File& file, const DatasetLocation& location) {
  const RowContent& content = location.content;
  if (content.arrays.empty() || !location.inputs.empty() || !location.layout.empty()) return false;
  if (has_own_layout(file) || !fuel_splits(file).empty()) return is_file_of_arrays(file);
  if (!has_images(file)) return true;
  const ArrayPaths all = numeric_array_paths(file);
  return std::ranges::all_of(content.arrays, [&](const std::string& name) {
    const ArrayPaths found = paths_named(all, name);
    return !found.empty() &&
           (is_among(name, content.beside_images) || !holds_integer_pixels(file.array(found[0])));
  });
}

std::vector<std::string> split_names(const h5::File& file, const DatasetLocation& location) {
  if (has_own_layout(file) || !reads_arrays_alone(file, location)) return split_names(file);
  std::set<std::string> names;
  for (const std::string& path : numeric_array_paths(file)) {
    const auto names_it = [&](const std::string& name) { return is_array_named(path, name); };
    if (std::ranges::any_of(location.content.arrays, names_it)) names.insert(split_named_in(path));
  }
  if (names.empty()) return {"train"};
  return {names.begin(), names.end()};
}

std::string choose_split(const h5::File& file, const DatasetLocation& location) {
  return choose_split(file, location.split, split_names(file, location));
}

std::vector<std::string> array_names(const h5::File& file, const std::string& split) {
  std::vector<std::string> names = transformed(paths_in_split(file, split), last_part_of);
  std::ranges::sort(names);
  return names;
}

h5::Array find_named_array(const h5::File& file, const std::string& split,
                           const std::string& name) {
  const ArrayPaths all = paths_in_split(file, split);
  const ArrayPaths found = paths_named(all, name);
  if (found.size() == 1) return file.array(found[0]);
  if (found.size() > 1) {
    throw InputError("{} has several arrays called '{}': {}; give the path of one in [task.inputs]",
                     file.place().file, name, join(found));
  }
  const std::vector<std::string> held = transformed(all, [&](const std::string& path) {
    return fmt::format("{} ({})", last_part_of(path), format_shape(file.array(path).shape()));
  });
  throw InputError(
      "the module takes '{}', but {}:{} has only the arrays {}; rename forward()'s argument, or "
      "give it an array in [task], as in inputs = {{ ARGUMENT = \"ARRAY\" }}",
      name, file.place().file.filename(), split,
      held.empty() ? "(none)" : join_first(held, ", ", 20));
}

}  // namespace convoy
