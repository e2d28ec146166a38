// NumPy arrays of many images each, and their labels: a .npy file, a .npz, or a folder of a few.
#include <algorithm>

#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/data/names.h"
#include "npy.h"
#include "row_reader.h"
#include "source.h"
#include "utf8.h"

namespace convoy {
namespace {

/// More files than this are an image each.
constexpr size_t max_arrays = 32;

struct NpyArray {
  explicit NpyArray(const ArrayFile& its_file)
      : file(its_file), name(Path(file.base()).stem()), header(file.read(read_npy_header)) {}

  size_t rank() const { return header.shape.size(); }
  int64_t rows() const { return header.shape.empty() ? 0 : header.shape[0]; }
  std::string split() const {
    return split_named_in(is_split_name(name) ? name : file.files->entries()[file.index].path);
  }
  bool is_vector() const { return rank() == 1 || (rank() == 2 && header.shape[1] == 1); }

  ArrayFile file;
  std::string name;
  NpyHeader header;
  std::string asked_as;  ///< The value of --labels that names it.
};

using NpyArrays = std::vector<NpyArray>;

bool is_npy_name(std::string_view path) {
  return lowercase(path).ends_with(".npy");
}

std::string list_arrays(const NpyArrays& arrays) {
  std::vector<std::string> parts;
  for (const NpyArray& array : arrays) {
    parts.push_back(cat(array.name, " (", format_shape(array.header.shape), ')'));
  }
  return join(parts);
}

template <class Test>
NpyArrays arrays_where(const NpyArrays& arrays, const Test& test) {
  NpyArrays found;
  std::ranges::copy_if(arrays, std::back_inserter(found), test);
  return found;
}

/// The one of that name, or else all whose names contain it, as for one array in each split.
NpyArrays arrays_named(const NpyArrays& arrays, const std::string& name) {
  NpyArrays exact = arrays_where(arrays, [&](const NpyArray& array) {
    return array.name == name || array.file.base() == name;
  });
  if (!exact.empty()) return exact;
  return arrays_where(arrays, [&](const NpyArray& array) { return contains(array.name, name); });
}

NpyArrays choose_images(const NpyArrays& all, const std::string& asked, const Path& source) {
  NpyArrays images = arrays_where(asked.empty() ? all : arrays_named(all, asked),
                                  [](const NpyArray& array) { return array.rank() >= 3; });
  if (images.empty()) {
    throw InputError(cat(source, " has no array of images", asked.empty() ? "" : " named " + asked,
                         ", only ", list_arrays(all), "; images are N,H,W, N,H,W,C or N,C,H,W"));
  }
  std::set<std::string> splits;
  for (const NpyArray& array : images) {
    if (splits.insert(array.split()).second) continue;
    throw InputError(cat(source, " has several arrays that could be the images of ", array.split(),
                         ": ", list_arrays(images), "; choose with --inputs NAME"));
  }
  return images;
}

/// Those that --labels names, in files of their own or among `all`; without it, any that could be.
NpyArrays label_candidates(const NpyArrays& all, const std::vector<std::string>& asked,
                           Catalogue& catalogue) {
  NpyArrays candidates = asked.empty() ? all : NpyArrays();
  for (const std::string& name : asked) {
    NpyArrays named = arrays_named(all, name);
    if (is_npy_name(name) && std::filesystem::exists(name)) {
      named = {NpyArray({catalogue.file_sets.emplace_back(open_files({name})).get(), 0})};
    }
    for (NpyArray& array : named) {
      array.asked_as = name;
      candidates.push_back(array);
    }
  }
  return arrays_where(candidates, [](const NpyArray& array) { return array.rank() <= 2; });
}

/// One or none.
NpyArrays choose_labels(const NpyArray& images, const NpyArrays& candidates) {
  const auto fits = [&](const NpyArray& array) { return array.rows() == images.rows(); };
  const auto is_of_split = [&](const NpyArray& array) { return array.split() == images.split(); };
  const auto is_asked_for_it = [&](const NpyArray& array) {
    const bool both_tell = is_split_name(array.name) && is_split_name(images.name);
    return !array.asked_as.empty() && (is_of_split(array) || !both_tell);
  };
  NpyArrays found = arrays_where(arrays_where(candidates, fits), is_of_split);
  const NpyArrays asked = arrays_where(candidates, is_asked_for_it);
  if (found.empty()) found = arrays_where(asked, fits);
  if (found.empty() && asked.size() == 1 && is_of_split(asked[0])) {
    throw InputError(cat(asked[0].file.name(), " has ", count_of(asked[0].rows(), "row"), ", but ",
                         images.file.name(), " has ", images.rows(), "; give a label for each"));
  }
  if (found.size() <= 1) return found;
  throw InputError(cat("several arrays could be the labels of ", images.file.name(), ": ",
                       list_arrays(found), "; choose with --labels NAME, or give --labels none"));
}

/// The place of the single 1 in each row.
std::vector<double> hot_places(const std::vector<double>& values, int64_t width) {
  std::vector<double> places;
  for (auto row = values.begin(); row != values.end(); row += width) {
    const auto hot = std::find(row, row + width, 1.0);
    if (hot == row + width || std::count(row, row + width, 0.0) != width - 1) {
      throw InputError(cat("its row ", places.size(), " is not one-hot; choose other labels with",
                           " --labels NAME, or give --labels none"));
    }
    places.push_back(static_cast<double>(hot - row));
  }
  return places;
}

/// Of an array that has rows.
void check_label_size(const NpyHeader& header) {
  const int64_t width = header.shape.size() == 2 ? header.shape[1] : 1;
  if (width < 1 || header.type.bytes < 1) {
    throw InputError("its rows are empty; choose other labels with --labels NAME");
  }
  if (width <= input_limit::side_file_bytes / header.type.bytes / header.shape[0]) return;
  throw InputError(cat("it is over the limit of ", format_bytes(input_limit::side_file_bytes),
                       " for labels; save a class number for each image"));
}

std::vector<int32_t> read_npy_labels(const NpyArray& array, Catalogue& catalogue) {
  const ValueType& type = array.header.type;
  const bool is_text = array.is_vector() && (type.kind == 'U' || type.kind == 'S');
  std::vector<int32_t> labels;
  std::vector<double> numbers;
  array.file.read([&](Stream& stream) {
    if (!is_text) type.check();
    check_label_size(array.header);
    const int64_t count = element_count(array.header.shape);
    stream.read_exactly(array.header.bytes);
    for (int64_t row = 0; is_text && row < count; ++row) {
      std::string text = stream.read_exactly(checked_mul(type.bytes, type.kind == 'U' ? 4 : 1));
      if (type.kind == 'U') text = recoded(text, type.is_big_endian ? "UTF-32BE" : "UTF-32LE");
      labels.push_back(catalogue.classes.add(as_utf8(text.substr(0, text.find('\0')))));
    }
    if (is_text) return require_end(stream);
    const std::string bytes = stream.read_exactly(checked_mul(count, type.bytes));
    require_end(stream);
    numbers.resize(count);
    read_values(bytes, type, numbers);
    if (!array.is_vector()) numbers = hot_places(numbers, array.header.shape[1]);
  });
  return is_text ? labels : catalogue.numbered_labels(numbers, {}, array.file.name());
}

void require_row_order(const NpyArray& array) {
  if (!array.header.is_fortran || array.is_vector()) return;
  throw InputError(cat(array.file.name(), " is in Fortran order, which cannot be read row by row;",
                       " save np.ascontiguousarray() of it"));
}

void note_labels(const NpyArray& labels, const NpyArray& images, Catalogue& catalogue) {
  if (!catalogue.label_arrays.insert(labels.file.name()).second) {
    throw InputError(cat(labels.file.name(), " would label both ", images.file.name(),
                         " and other images; name the arrays by split, as in X_test and y_test"));
  }
  if (!labels.asked_as.empty() || is_label_name(labels.name)) return;
  log_warning(cat("taking ", labels.name, " as the labels of ", images.name,
                  "; if it is something else, give --labels none"));
}

std::unique_ptr<Reader> open_npy_rows(const NpyArray& array, const std::string& layout) {
  require_row_order(array);
  const NpyHeader& header = array.header;
  return open_rows(array.file, array.file.read([&](Stream& /*stream*/) {
    check_row_count(array.rows());
    return RowFormat{header.bytes, 0, array.rows(), header.type, npy_axes(header.shape, layout)};
  }));
}

/// None where they are a file for each image.
NpyArrays arrays_in(FileSet& files, const Path& source, const ConvertOptions& options) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < files.entries().size(); ++index) {
    const FileEntry& entry = files.entries()[index];
    if (entry.is_image && !is_npy_name(entry.path)) return {};
    if (entry.is_image) indices.push_back(index);
  }
  const bool is_asked = !options.inputs.empty() || !options.layout.empty() ||
                        is_npy_name(source.native()) || source.extension() == ".npz";
  if (indices.size() > max_arrays && !is_asked) return {};
  NpyArrays arrays;
  for (const size_t index : indices) {
    try {
      arrays.emplace_back(ArrayFile{&files, index});
    } catch (const InputError&) {
      if (is_asked) throw;
      return {};  // As an image it will be refused by name, or skipped.
    }
  }
  return is_asked || std::ranges::any_of(arrays, &NpyArray::is_vector) ? arrays : NpyArrays();
}

}  // namespace

bool add_numpy_arrays(FileSet& files, const Path& source, const ConvertOptions& options,
                      Catalogue& catalogue) {
  NpyArrays unused = arrays_in(files, source, options);
  if (unused.empty()) return false;
  const NpyArrays candidates = label_candidates(unused, options.labels, catalogue);
  const auto use = [&](const NpyArray& used) {
    std::erase_if(unused,
                  [&](const NpyArray& array) { return array.file.name() == used.file.name(); });
    catalogue.used_labels.insert(used.asked_as);
  };
  for (const NpyArray& images : choose_images(unused, options.inputs, source)) {
    std::unique_ptr<Reader> rows = open_npy_rows(images, options.layout);
    std::vector<int32_t> labels;
    for (const NpyArray& chosen : choose_labels(images, candidates)) {
      require_row_order(chosen);
      note_labels(chosen, images, catalogue);
      labels = read_npy_labels(chosen, catalogue);
      use(chosen);
    }
    catalogue.add_rows(std::move(rows), images.rows(), images.split(), labels);
    use(images);
  }
  if (!unused.empty()) log_warning(cat("left out the arrays ", list_arrays(unused)));
  catalogue.kinds.insert("NumPy arrays");
  return true;
}

}  // namespace convoy
