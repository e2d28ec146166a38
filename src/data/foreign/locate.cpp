#include "locate.h"

#include <set>

#include "array_names.h"
#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/data/foreign/names.h"

namespace convoy {
namespace {

constexpr int max_search_depth = 4;
constexpr const char* how_to_name =
    "name them with { file = ..., inputs = ..., labels = ... } in place of the file's name, or for"
    " convert, inspect and new with --inputs and --labels";

struct Candidate {
  std::string path;
  Shape shape;

  std::string name() const { return Path(path).filename(); }
};

using Candidates = std::vector<Candidate>;

/// MATLAB stores text, and the shape of an empty array, as numbers.
bool holds_values(const h5::Array& array) {
  const bool is_text = array.text_attribute("MATLAB_class") == "char";
  return array.holds_numbers() && !is_text && array.attribute("MATLAB_empty").is(Tree::Kind::null);
}

/// netCDF stores each dimension as an array, and may add the bounds of its cells.
bool describes_an_axis(const h5::Array& array) {
  const std::string& path = array.place().path;
  return array.text_attribute("CLASS") == "DIMENSION_SCALE" || path.ends_with("_bnds") ||
         path.ends_with("_bounds");
}

/// MATLAB keeps its own records in groups such as "#refs#".
void add_numeric_arrays(const h5::Group& group, int depth, int64_t& searched, Candidates& found) {
  const std::vector<std::string> names = group.children();
  searched += std::ssize(names);  // Links can lead to one group again and again.
  if (searched > input_limit::hdf5_searched_objects) {
    throw InputError("{} is over the limit of {} objects to search for its arrays; {}",
                     group.place().file, input_limit::hdf5_searched_objects, how_to_name);
  }
  for (const std::string& name : names) {
    const h5::Kind kind = name.starts_with('#') ? h5::Kind::missing : group.kind_of(name);
    if (kind == h5::Kind::group && depth < max_search_depth) {
      add_numeric_arrays(group.group(name), depth + 1, searched, found);
    }
    if (kind != h5::Kind::array) continue;
    const h5::Array array = group.array(name);
    if (!holds_values(array) || describes_an_axis(array)) continue;
    found.push_back({array.place().path, array.shape()});
  }
}

Candidates numeric_arrays(const h5::File& file) {
  Candidates found;
  int64_t searched = 0;
  add_numeric_arrays(file, 0, searched, found);
  return found;
}

int64_t long_axes(const Candidate& array) {
  return std::ranges::count_if(array.shape, [](int64_t extent) { return extent > 1; });
}

bool could_be_images(const Candidate& array) {
  return array.shape.size() >= 3 && array.shape.size() <= 5 && long_axes(array) >= 2;
}

/// The arrays that could be images. In a file without any, a matrix counts if its name says so.
Candidates input_candidates(const Candidates& arrays) {
  const Candidates images = filtered(arrays, could_be_images);
  const auto is_input = [](const Candidate& array) {
    return !is_targets_name(array.name()) && !is_mask_name(array.name());
  };
  const Candidates matrices = filtered(arrays, [](const Candidate& array) {
    return array.shape.size() == 2 && is_inputs_name(array.name());
  });
  return std::ranges::any_of(images, is_input) || matrices.empty() ? images : matrices;
}

std::string listing(const Candidates& arrays) {
  const auto describe = [](const Candidate& array) {
    return fmt::format("{} ({})", array.path, format_shape(array.shape));
  };
  return arrays.empty() ? "no array of numbers"
                        : join_first(transformed(arrays, describe), ", ", 12);
}

/// The groups in convoy's own layout.
std::vector<std::string> own_splits(const h5::File& file) {
  const bool has_arrays = is_file_of_arrays(file);
  return filtered(file.children(), [&](const std::string& name) {
    if (has_arrays) return file.kind_of(name) == h5::Kind::group;
    return file.has_array(name + "/images") || file.has_array(name + "/shards") ||
           file.has_array(name + "/tokens") || file.has_array(name + "/image_tiles");
  });
}

bool has_caffe_names(const h5::File& file) {
  return file.has_array("data") && file.has_array("label");
}

/// `labels` is the array that was named for the labels or the targets, if any.
std::string find_images(const h5::File& file, const std::string& split, const std::string& labels) {
  if (has_caffe_names(file) && split == "train") return "/data";
  Candidates found = filtered(input_candidates(numeric_arrays(file)), [&](const Candidate& array) {
    return split_named_in(array.path) == split;
  });
  narrow_down(found, [&](const Candidate& array) { return !is_array_named(array.path, labels); });
  narrow_down(found, [](const Candidate& array) { return !is_mask_name(array.name()); });
  narrow_down(found, [](const Candidate& array) { return !is_targets_name(array.name()); });
  narrow_down(found, [](const Candidate& array) { return !is_field_name(array.name()); });
  if (found.size() == 1) return found[0].path;
  throw InputError("{} has several arrays that could be the images: {}; {}", file.place().file,
                   listing(found), how_to_name);
}

/// Else some other vector, such as the ages, would pass for the labels.
void refuse_text_labels(const h5::File& file, const std::string& images_path, int64_t rows) {
  const Path folder = Path(images_path).parent_path();
  const h5::Group group = file.group(folder.empty() ? "/" : folder.string());
  for (const std::string& name : group.children()) {
    if (!is_label_name(name) || name == "classes") continue;
    if (!group.has_array(name)) continue;
    const h5::Array array = group.array(name);
    if (array.holds_numbers() || array.shape() != Shape{rows}) continue;
    if (split_named_in(array.place().path) != split_named_in(images_path)) continue;
    array.place().fail(
        "labels must be numbers; store class numbers, or if these are not the labels, {}",
        how_to_name);
  }
}

/// The first rows of an array with `rows` rows, whose `width` it sets. None for any other array.
std::vector<double> first_rows_of(const h5::File& file, const Candidate& array, int64_t rows,
                                  int64_t& width) {
  constexpr int64_t most_values = 1 << 16;
  if (array.shape[0] != rows) return {};
  width = element_count(array.shape) / rows;
  if (width < 1 || width > most_values) return {};
  const int64_t count = std::min(rows, most_values / width);
  std::vector<double> values(count * width);
  file.array(array.path).read({0, count}, values.data(), 0);
  return values;
}

/// A vector with a value for each image, or else a matrix, which may be one-hot.
std::string find_labels(const h5::File& file, const std::string& images_path) {
  std::string beside = Path(images_path).parent_path() / "labels";
  const bool is_same_split = split_named_in(beside) == split_named_in(images_path);
  if (is_same_split && file.has_array(beside)) return beside;
  const h5::Array images = file.array(images_path);
  if (images.place().path == "/data" && has_caffe_names(file)) return "/label";
  if (images.shape().empty()) return "";
  const auto counts_images = [&](int64_t extent) {
    return extent == images.shape().front() || (extent == images.shape().back() && extent > 4);
  };
  const Candidates all = numeric_arrays(file);
  for (const int64_t axes : {1, 2}) {
    Candidates found = all;
    std::erase_if(found, [&](const Candidate& array) {
      return long_axes(array) != axes || could_be_images(array) ||
             std::ranges::none_of(array.shape, counts_images) || array.path == "/classes" ||
             array.path == images.place().path ||
             group_hint_in(array.name()) == GroupHint::groups ||
             split_named_in(array.path) != split_named_in(images_path);
    });
    leave_out_task_targets(found, &Candidate::path, [&](const Candidate& array, int64_t& width) {
      return first_rows_of(file, array, images.shape().front(), width);
    });
    narrow_down(found, [](const Candidate& array) {
      return group_hint_in(array.name()) == GroupHint::none;
    });
    if (images.shape().size() == 2) {
      // A table may have many other columns beside it, such as ids and weights.
      std::erase_if(found, [](const Candidate& array) { return !is_label_name(array.name()); });
    }
    if (found.size() == 1 && !is_label_name(found[0].path)) {
      refuse_text_labels(file, images_path, images.shape().front());
    }
    if (found.size() == 1) return found[0].path;
    if (found.empty()) continue;
    throw InputError("{} has several arrays that could be the labels of {}: {}; {}",
                     file.place().file, images_path, listing(found), how_to_name);
  }
  return "";
}

/// In convoy's own layout the type of `targets` tells, so whole numbers can be a regression's. Only
/// a vector of integers is taken for class numbers, as other tools name them.
bool has_real_or_wide_targets(const h5::File& file, const std::string& split) {
  if (!file.has_array(split + "/targets")) return false;
  const h5::Array targets = file.array(split + "/targets");
  return targets.holds_reals() || long_axes({.shape = targets.shape()}) > 1;
}

Arrays own_arrays(const h5::File& file, const std::string& split) {
  if (is_file_of_arrays(file)) {
    throw InputError(
        "{} holds named arrays, which only the task \"module\" reads; for any other task, convert "
        "the source without --arrays",
        file.place().file);
  }
  if (file.has_array(split + "/tokens")) {
    throw InputError(
        "{} holds text, but images are needed here; text is for the task \"language_model\"",
        file.place().file);
  }
  if (file.has_array(split + "/image_tiles")) {
    throw InputError(
        "{} holds cases in tiles, each at its own size, which only a job with data.patch reads; "
        "for anything else, such as other splits or one --size, convert their source files again",
        file.place().file);
  }
  Arrays arrays{.name = split, .images = split + "/images"};
  std::vector<std::string> names = file.group(split).children();
  if (is_among("labels", names)) names = {"labels"};
  std::erase_if(names, [](const std::string& name) { return !is_label_name(name); });
  if (has_real_or_wide_targets(file, split)) std::erase(names, "targets");
  if (names.size() == 1) arrays.labels = fmt::format("{}/{}", split, names[0]);
  return arrays;
}

Arrays find_images_and_labels(const h5::File& file, const DatasetLocation& location,
                              bool wants_labels) {
  if (!fuel_splits(file).empty()) {
    return fuel_arrays(file, choose_split(file, location.split), location);
  }
  Arrays arrays{.name = location.inputs, .images = location.inputs, .labels = location.labels};
  if (location.inputs.empty()) {
    arrays.name = choose_split(file, location.split);
    if (!own_splits(file).empty()) {
      arrays = own_arrays(file, arrays.name);
      if (!location.labels.empty()) arrays.labels = location.labels;
      return arrays;
    }
    arrays.images = find_images(file, arrays.name, location.labels);
  }
  if (wants_labels && arrays.labels.empty()) arrays.labels = find_labels(file, arrays.images);
  // Caffe itself reads only floating-point data, channels first.
  const h5::Array images = file.array(arrays.images);
  arrays.is_caffe = has_caffe_names(file) && images.place().path == "/data" && images.holds_reals();
  return arrays;
}

}  // namespace

h5::File open_dataset_file(const Path& path) {
  h5::File file = h5::File::open(path);
  const Tree version = file.attribute("format_version");
  if (version.is(Tree::Kind::null)) return file;
  if (!version.is(Tree::Kind::integer) && !version.is(Tree::Kind::real)) {
    file.place().fail("its format_version must be a number, but is {}", version.describe());
  }
  if (version.real() > arrays_format_version) {
    file.place().fail(
        "its format_version is {}, and this convoy reads up to {}; use a newer convoy, "
        "or convert the data again",
        to_json(version), arrays_format_version);
  }
  return file;
}

bool has_own_layout(const h5::File& file) {
  return !own_splits(file).empty();
}

bool has_images(const h5::File& file) {
  return !input_candidates(numeric_arrays(file)).empty();
}

std::vector<std::string> numeric_array_paths(const h5::File& file) {
  return transformed(numeric_arrays(file), &Candidate::path);
}

std::vector<std::string> split_names(const h5::File& file) {
  if (std::vector<std::string> names = fuel_splits(file); !names.empty()) return names;
  if (std::vector<std::string> names = own_splits(file); !names.empty()) return names;
  const Candidates arrays = numeric_arrays(file);
  std::set<std::string> names;
  for (const Candidate& array : input_candidates(arrays)) names.insert(split_named_in(array.path));
  if (!names.empty()) return {names.begin(), names.end()};
  throw InputError(
      "{} has no array of images, which has 3 to 5 axes, such as /train/images, nor a matrix with "
      "a name such as X or features; it holds {}",
      file.place().file, listing(arrays));
}

std::vector<std::string> images_outside_splits(const h5::File& file) {
  const std::vector<std::string> splits = own_splits(file);
  std::vector<std::string> paths;
  if (splits.empty()) return paths;
  for (const Candidate& array : numeric_arrays(file)) {
    const auto holds_it = [&](const std::string& split) {
      return array.path.starts_with(fmt::format("/{}/", split));
    };
    if (could_be_images(array) && std::ranges::none_of(splits, holds_it))
      paths.push_back(array.path);
  }
  return paths;
}

std::string choose_split(const h5::File& file, const std::string& asked) {
  return choose_split(file, asked, split_names(file));
}

std::string choose_split(const h5::File& file, const std::string& asked,
                         const std::vector<std::string>& names) {
  if (asked.empty() && names.size() == 1) return names.front();
  std::string wanted = asked.empty() ? "train" : asked;
  if (is_among(wanted, names)) return wanted;
  throw InputError("{} has no split '{}'; write FILE:SPLIT with one of its splits: {}",
                   file.place().file, wanted, join(names));
}

void visit_list(const h5::Array& array, const std::function<void(const Tree&)>& visit) {
  constexpr int64_t items_per_read = 4096;
  const auto visit_part = [&](const Tree& part) {
    if (!part.is(Tree::Kind::list)) array.place().fail("it must hold strings or numbers");
    for (const Tree& item : part.items()) visit(item);
  };
  const int64_t count = element_count(array.shape());
  const bool is_over_limit = count > input_limit::hdf5_list_values ||
                             count * array.storage().value_bytes > input_limit::hdf5_list_bytes;
  // Reading it whole refuses one that is over a limit.
  if (count <= items_per_read || is_over_limit) return visit_part(array.read_list());
  const int64_t rows = array.shape()[0];
  for (int64_t first = 0; first < rows; first += items_per_read) {
    visit_part(array.read_list({first, std::min(first + items_per_read, rows)}));
  }
}

std::vector<std::string> class_names(const h5::File& file) {
  if (!file.has_array("classes")) return {};
  std::vector<std::string> names;
  visit_list(file.array("classes"), [&](const Tree& name) {
    names.push_back(name.is(Tree::Kind::text) ? name.text() : to_json(name));
  });
  return names;
}

std::optional<RowsHash> stored_hash_of(const h5::Array& images) {
  const Tree stored = images.attribute(content_hash_attribute);
  if (!stored.is(Tree::Kind::text) || !images.is_sealed()) return std::nullopt;
  return RowsHash::from_hex(stored.text());
}

Tree preprocessing_of(const h5::File& file) {
  Tree recorded = file.attribute("preprocessing");
  if (!recorded.is(Tree::Kind::text)) return recorded;
  try {
    return parse_json(recorded.text(), "preprocessing");
  } catch (const InputError&) {
    return recorded;  // Someone's own note is shown as it is.
  }
}

Tree preprocessing_record(const h5::File& file) {
  Tree record = preprocessing_of(file);
  return record.is(Tree::Kind::table) ? record : Tree();
}

std::string find_labels_alone(const h5::File& file, const std::string& split) {
  Candidates found = numeric_arrays(file);
  std::erase_if(found, [&](const Candidate& array) {
    return could_be_images(array) ||
           (is_split_name(array.path) && split_named_in(array.path) != split);
  });
  narrow_down(found, [](const Candidate& array) { return array.path != "/classes"; });
  narrow_down(found, [](const Candidate& array) { return is_label_name(array.path); });
  if (found.size() <= 1) return found.empty() ? "" : found[0].path;
  throw InputError(
      "{} has several arrays that could be the labels: {}; name one, as in --labels {}:{}",
      file.place().file, listing(found), file.place().file, found[0].path);
}

std::vector<std::string> find_fields(const h5::File& file, const std::string& asked) {
  const Candidates all = numeric_arrays(file);
  Candidates found = filtered(all, could_be_images);
  if (!asked.empty()) {
    std::erase_if(found,
                  [&](const Candidate& array) { return !is_array_named(array.path, asked); });
    return transformed(found, &Candidate::path);
  }
  const bool has_labels = std::ranges::any_of(all, [](const Candidate& array) {
    return !could_be_images(array) && is_label_name(array.name());
  });
  if (has_labels) return {};
  // A file of labels may have nothing but its fields, which then need no special name.
  if (found.size() < all.size() || std::ranges::any_of(found, is_field_name, &Candidate::name)) {
    std::erase_if(found, [](const Candidate& array) { return !is_field_name(array.name()); });
  }
  return transformed(found, &Candidate::path);
}

std::string find_targets(const h5::File& file, const std::string& images_path) {
  const Path folder = Path(images_path).parent_path();
  const h5::Group group = file.group(folder.empty() ? "/" : folder.string());
  std::vector<std::string> names = filtered(group.children(), [&](const std::string& name) {
    const std::string path = folder / name;
    const bool is_of_split = split_named_in(path) == split_named_in(images_path);
    return is_field_name(name) && is_of_split && group.has_array(name) &&
           name != Path(images_path).filename();
  });
  narrow_down(names, is_targets_name);
  return names.size() == 1 ? (folder / names[0]).string() : "";
}

Arrays find_arrays(const h5::File& file, const DatasetLocation& location) {
  const bool wants_labels = location.content.kind == RowContent::Kind::label;
  Arrays arrays = find_images_and_labels(file, location, wants_labels);
  if (!wants_labels) arrays.labels.clear();
  return arrays;
}

std::string find_image_tiles(const h5::File& file, const DatasetLocation& shard) {
  const std::string tiles = shard.split + "/image_tiles";
  return shard.inputs.empty() && file.has_array(tiles) ? tiles : "";
}

std::string find_images_or_tiles(const h5::File& file, const DatasetLocation& shard) {
  const std::string tiles = find_image_tiles(file, shard);
  return tiles.empty() ? find_arrays(file, shard).images : tiles;
}

}  // namespace convoy
