// A folder of NumPy arrays, each of which holds the images of the class that it is named after.
#include <algorithm>

#include "convoy/data/foreign/names.h"
#include "convoy/io/text/utf8.h"
#include "side_text.h"
#include "sources/npy_array.h"
#include "sources/source.h"

namespace convoy {
namespace {

/// Whether something other than the files' names could label them, or they are not all arrays.
bool are_samples_by_layout(const FileSet& files, const ConvertOptions& options) {
  std::set<std::string> folders;
  for (const FileEntry& entry : files.entries()) {
    if (entry.is_image ? !is_npy_name(entry.path) : is_table_name(entry.path)) return true;
    if (entry.is_image) folders.insert(entry.folder());
  }
  const auto is_split = [](const Path& folder) {
    return is_split_name(folder.filename().native());
  };
  return !options.labels.empty() || options.label_rules.uses_names() ||
         (folders.size() > 1 && !std::ranges::all_of(folders, is_split));
}

/// Samples are numbered as a rule, and classes are words, or numbered as in "class_3".
bool is_named_like_class(const std::string& name) {
  const std::vector<std::string> words = words_in(name);
  if (words.size() == 2 && (words[0] == "class" || words[0] == "digit")) return true;
  return name.size() > 2 && name.find_first_of("0123456789") == std::string::npos;
}

/// MNIST's 28x28 is no width of an image.
bool has_flat_digits(const NpyArray& array) {
  const Shape& shape = array.header.shape;
  return array.rank() == 2 && shape[0] != shape[1] && shape[1] == 28L * 28;
}

bool looks_like_class(const NpyArray& array) {
  constexpr int64_t most_channels = 4;
  const Shape& shape = array.header.shape;
  if (has_flat_digits(array)) return true;
  if (!is_named_like_class(array.name)) return false;
  if (array.holds_flat_images()) return shape[0] != shape[1];
  if (array.rank() == 4 && shape[3] == 3) return true;
  return array.rank() >= 3 && shape[1] == shape[2] && shape[2] > most_channels &&
         (array.rank() > 3 || (shape[0] > most_channels && shape[0] != shape[1]));
}

/// Read as a sample each, such files would give a few huge images without labels.
void refuse_lookalikes(FileSet& files, const Path& source) {
  constexpr size_t most_looked_at = 8;
  std::vector<NpyArray> arrays;
  for (size_t index = 0; index < files.entries().size() && arrays.size() < most_looked_at;
       ++index) {
    if (!files.entries()[index].is_image) continue;
    try {
      arrays.emplace_back(ArrayFile{&files, index});
    } catch (const InputError&) {
      return;  // As an image it will be refused by name, or skipped.
    }
  }
  if (arrays.empty() || (arrays.size() == 1 && !has_flat_digits(arrays[0]))) return;
  if (!std::ranges::all_of(arrays, looks_like_class)) return;
  const bool are_splits =
      std::ranges::all_of(arrays, [](const NpyArray& array) { return is_split_name(array.name); });
  throw InputError(
      "each file in {} seems to hold many images, as {} ({}) does; give {} that it is named after, "
      "or --each-file sample if each is one image or volume",
      source, arrays[0].file.base(), format_shape(arrays[0].header.shape),
      are_splits ? "--layout, such as nhw or nhwc, if each holds the split"
                 : "--each-file class if each holds the class");
}

void add_class_array(const NpyArray& array, const ConvertOptions& options, Catalogue& catalogue) {
  if (array.rank() < 3 && !array.holds_flat_images()) {
    throw InputError(
        "{} has the shape {}, but the images of a class must be N,H,W or N,H,W,C, or N rows that "
        "are each a flattened square image",
        array.file.name(), format_shape(array.header.shape));
  }
  std::unique_ptr<Reader> rows = open_npy_images(array, options.layout);
  const std::vector<int32_t> labels(array.rows(), catalogue.classes.add(as_utf8(array.name)));
  catalogue.add_rows(std::move(rows), array.rows(), split_named_in(array.file.entry().folder()),
                     labels);
}

}  // namespace

bool add_class_arrays(FileSet& files, const Path& source, const ConvertOptions& options,
                      Catalogue& catalogue) {
  if (options.each_file != "class") return false;
  std::vector<std::string> others;
  for (size_t index = 0; index < files.entries().size(); ++index) {
    if (is_npy_name(files.entries()[index].path)) {
      add_class_array(NpyArray({&files, index}), options, catalogue);
    } else {
      others.push_back(as_utf8(files.entries()[index].path));
    }
  }
  if (others.size() == files.entries().size()) {
    throw InputError("--each-file is for .npy files, and {} holds none; leave it out", source);
  }
  report_left_out("files that are not .npy", others);
  catalogue.kinds.insert("NumPy arrays");
  return true;
}

void refuse_unasked_class_arrays(FileSet& files, const Path& source,
                                 const ConvertOptions& options) {
  if (options.each_file.empty() && !are_samples_by_layout(files, options)) {
    refuse_lookalikes(files, source);
  }
}

}  // namespace convoy
