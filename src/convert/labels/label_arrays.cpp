#include "label_arrays.h"

#include "convoy/base/error.h"
#include "convoy/data/foreign/label_file.h"
#include "convoy/data/foreign/names.h"
#include "fields.h"
#include "sources/npy_array.h"
#include "sources/source.h"

namespace convoy {
namespace {

struct LabelFile {
  Path path;
  std::string array;  ///< Empty: to be found.
};

LabelFile parse_label_file(const std::string& labels) {
  std::error_code absent;
  const size_t colon = labels.rfind(':');
  if (colon == std::string::npos || std::filesystem::exists(labels, absent)) return {labels};
  return {labels.substr(0, colon), labels.substr(colon + 1)};
}

/// The split that a file speaks of, by its own name or else its folder's; empty for none.
std::string split_of_file(const Path& path) {
  for (const Path& name : {path.filename(), path.parent_path().filename()}) {
    if (is_split_name(name.native())) return split_named_in(name.native());
  }
  return "";
}

/// An array `x` in valid_x.h5 belongs to "valid".
std::string split_of_images(const UnlabelledRows& images) {
  if (!images.is_whole_source) return split_named_in(images.split);
  std::string of_file = split_of_file(images.source.source);
  if (!of_file.empty()) return of_file;
  return split_named_in(images.source.name.empty() ? images.split : images.source.name);
}

bool suits(const LabelFile& file, const UnlabelledRows& images, const ConvertOptions& options) {
  const std::string own =
      is_split_name(file.array) ? split_named_in(file.array) : split_of_file(file.path);
  const bool is_only_pair =
      options.labels.size() == 1 && sources_of(options).size() == 1 && images.is_whole_source;
  if (own.empty())
    return is_only_pair || !is_npy_name(file.path.native()) || split_of_images(images) == "train";
  return own == split_of_images(images) ||
         (is_only_pair && split_of_file(images.source.source).empty());
}

void label_from_npy(const Path& path, const UnlabelledRows& images, const ConvertOptions& options,
                    Catalogue& catalogue) {
  const NpyArray array({catalogue.file_sets.emplace_back(open_files({path})).get(), 0});
  if (array.rows() != images.rows) {
    throw InputError("{} has {}, but {} has {}; give a label for each", path,
                     count_of(array.rows(), "row"), images.name, images.rows);
  }
  note_label_array(array.file.name(), images.name, catalogue);
  if (array.could_be_field() && images.axes) {
    return give_field(stream_npy_rows(array, *images.axes), catalogue);
  }
  const NumberRows numbers = read_npy_number_rows(array);
  if (holds_targets(numbers, options, catalogue)) return give_targets(numbers, catalogue);
  catalogue.label_last_rows(read_npy_labels(array, catalogue));
}

/// Returns whether the file has an array for these images.
bool label_from_hdf5(const LabelFile& file, const UnlabelledRows& images,
                     const ConvertOptions& options, Catalogue& catalogue) {
  const std::string split = split_of_images(images);
  if (auto field = images.axes
                       ? open_field_file(file.path, file.array, split, images.rows, *images.axes)
                       : nullptr) {
    note_label_array(field->origin, images.name, catalogue);
    give_field(std::move(field), catalogue);
    return true;
  }
  NumberRows numbers;
  const std::optional<TargetArray> array = visit_target_file(
      file.path, file.array, split, [&](std::span<const double> row) { numbers.add(row); });
  if (array && array->rows == images.rows && holds_targets(numbers, options, catalogue)) {
    numbers.name = Path(array->path).filename();
    numbers.origin = fmt::format("{} in {}", array->path, file.path);
    note_label_array(numbers.origin, images.name, catalogue);
    give_targets(numbers, catalogue);
    return true;
  }
  const std::optional<StoredLabels> stored =
      read_label_file(file.path, file.array, split, images.rows);
  if (!stored) return false;
  note_label_array(stored->origin, images.name, catalogue);
  catalogue.label_last_rows(
      catalogue.numbered_labels(stored->numbers, stored->classes, stored->origin));
  return true;
}

}  // namespace

bool names_label_file(const std::string& labels) {
  const Path path = parse_label_file(labels).path;
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent) &&
         (is_npy_name(path.native()) || is_hdf5_file(path));
}

void label_from_file(const UnlabelledRows& images, const ConvertOptions& options,
                     Catalogue& catalogue) {
  for (const std::string& asked : options.labels) {
    if (!names_label_file(asked)) continue;
    const LabelFile file = parse_label_file(asked);
    if (!suits(file, images, options)) continue;
    if (is_npy_name(file.path.native())) {
      label_from_npy(file.path, images, options, catalogue);
    } else if (!label_from_hdf5(file, images, options, catalogue)) {
      continue;
    }
    catalogue.used_labels.insert(asked);
    return;
  }
}

void require_used_label_files(const ConvertOptions& options, const Catalogue& catalogue) {
  for (const std::string& asked : options.labels) {
    if (catalogue.used_labels.contains(asked) || !names_label_file(asked)) continue;
    throw InputError(
        "{} labels none of the sources. Name the arrays of labels and of images after the same "
        "split, as in train_y.h5 and train_x.h5. Images that are separate files need a CSV table "
        "of labels instead",
        asked);
  }
}

void note_label_array(const std::string& labels, const std::string& images, Catalogue& catalogue) {
  if (catalogue.label_arrays.insert(labels).second) return;
  throw InputError(
      "{} would label both {} and other images; name the arrays by split, as in X_test and y_test",
      labels, images);
}

}  // namespace convoy
