// NumPy arrays of many images each, and their labels: a .npy file, a .npz, or a folder of a few.
#include <algorithm>

#include "carrying.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"
#include "labels/fields.h"
#include "labels/label_arrays.h"
#include "npy_array.h"
#include "source.h"

namespace convoy {
namespace {

/// More files than this are an image each.
constexpr size_t max_arrays = 32;

using NpyArrays = std::vector<NpyArray>;

std::string list_arrays(const NpyArrays& arrays) {
  return join(transformed(arrays, [](const NpyArray& array) {
    return fmt::format("{} ({})", array.name, format_shape(array.header.shape));
  }));
}

/// The one of that name, or else all whose names contain it, as for one array in each split.
NpyArrays arrays_named(const NpyArrays& arrays, const std::string& name) {
  NpyArrays exact = filtered(arrays, [&](const NpyArray& array) {
    return array.name == name || array.file.base() == name;
  });
  if (!exact.empty()) return exact;
  return filtered(arrays, [&](const NpyArray& array) { return contains(array.name, name); });
}

/// Whether it holds targets with positions, going by --labels or by its own name.
bool is_field(const NpyArray& array, const ConvertOptions& options) {
  return array.could_be_field() &&
         (is_field_name(array.name) || !flag_naming(array.file.entry().path, options).empty());
}

/// Whether its rows are about as likely to be flat images as features.
bool may_hold_pixels(const NpyArray& array) {
  constexpr int64_t digit_pixels = 28L * 28;
  return array.holds_flat_images() &&
         (array.header.type.kind != 'f' || array.header.shape[1] >= digit_pixels);
}

/// The matrices that could be the inputs: flat images, features or signals, as `layout` says.
NpyArrays input_matrices(const NpyArrays& arrays, const std::string& layout) {
  NpyArrays matrices = filtered(arrays, [&](const NpyArray& array) {
    if (layout.size() > 2) return array.holds_flat_images();
    return array.rank() == 2 && array.header.type.is_number();
  });
  narrow_down(matrices, [](const NpyArray& array) { return !is_label_name(array.name); });
  narrow_down(matrices, [](const NpyArray& array) { return is_inputs_name(array.name); });
  const auto doubtful = std::ranges::find_if(matrices, may_hold_pixels);
  if (!layout.empty() || doubtful == matrices.end() || is_signals_name(doubtful->name))
    return matrices;
  throw InputError(
      "the rows of {} have {} values. If each row is a flat square image, give --layout nhw. For "
      "features give --layout nc, and for signals --layout nw",
      doubtful->file.name(), doubtful->header.shape[1]);
}

/// What --layout says, or else the layout of features or signals where the array evidently has it.
std::string layout_of_inputs(const NpyArray& array, const ConvertOptions& options) {
  if (!options.layout.empty()) return options.layout;
  if (array.rank() == 2) return is_signals_name(array.name) ? "nw" : "nc";
  const Shape& shape = array.header.shape;
  const bool is_bytes = array.header.type.kind == 'u' && array.header.type.bytes == 1;
  if (is_bytes || changes_pixels(options.preprocessing) || !looks_like_signals(shape)) return "";
  log_signal_layout(array.file.name(), signal_layout_of(shape));
  return signal_layout_of(shape);
}

/// Matrices count only where there are no images, and masks only where there is nothing else.
NpyArrays choose_images(const NpyArrays& all, const ConvertOptions& options, const Path& source) {
  const std::string& asked = options.inputs;
  const NpyArrays named = asked.empty() ? all : arrays_named(all, asked);
  NpyArrays images = filtered(named, [](const NpyArray& array) { return array.rank() >= 3; });
  if (images.empty()) images = input_matrices(named, options.layout);
  if (images.empty()) {
    throw InputError(
        "{} has no array of images{}, only {}; images are N,H,W, N,H,W,C or N,C,H,W, and features "
        "N,F",
        source, asked.empty() ? "" : fmt::format(" named {}", asked), list_arrays(all));
  }
  narrow_down(images, [&](const NpyArray& array) {
    return flag_naming(array.file.entry().path, options).empty();
  });
  narrow_down(images, [](const NpyArray& array) { return !is_mask_name(array.name); });
  if (asked.empty()) {
    narrow_down(images, [](const NpyArray& array) { return !is_targets_name(array.name); });
    narrow_down(images, [](const NpyArray& array) { return !is_field_name(array.name); });
  }
  std::set<std::string> splits;
  for (const NpyArray& array : images) {
    if (splits.insert(array.split()).second) continue;
    throw InputError(
        "{} has several arrays that could be the images of {}: {}; choose with --inputs NAME, and "
        "if another is their targets, name it with --labels NAME",
        source, array.split(), list_arrays(images));
  }
  return images;
}

/// Those that --labels names, in files of their own or among `all`; without it, any that could be.
NpyArrays label_candidates(const NpyArrays& all, const ConvertOptions& options,
                           Catalogue& catalogue) {
  const std::vector<std::string> asked = asked_label_arrays(options);
  NpyArrays candidates = filtered(all, [&](const NpyArray& array) {
    const std::string name = without_split_word(array.name);
    return asked.empty() && group_hint_in(name) != GroupHint::groups && name != "names" &&
           name != without_split_word(options.columns.group);
  });
  leave_out_task_targets(candidates, &NpyArray::name, read_npy_numbers);
  const NpyArrays fields =
      filtered(all, [&](const NpyArray& array) { return is_field(array, options); });
  if (!fields.empty()) {
    std::erase_if(candidates, [](const NpyArray& array) { return !is_label_name(array.name); });
  }
  for (const std::string& name : asked) {
    const auto is_meant = [&](const NpyArray& field) {
      return flag_naming(field.file.entry().path, options) == name;
    };
    if (std::ranges::any_of(fields, is_meant)) continue;
    NpyArrays named = arrays_named(all, name);
    if (is_npy_name(name) && std::filesystem::exists(name)) {
      named = {NpyArray({catalogue.file_sets.emplace_back(open_files({name})).get(), 0})};
    }
    for (NpyArray& array : named) {
      array.asked_as = name;
      candidates.push_back(array);
    }
  }
  return filtered(candidates, [](const NpyArray& array) { return array.rank() <= 2; });
}

/// One or none.
NpyArrays choose_labels(const NpyArray& images, const NpyArrays& candidates) {
  const auto fits = [&](const NpyArray& array) { return array.rows() == images.rows(); };
  const auto is_of_split = [&](const NpyArray& array) { return array.split() == images.split(); };
  const auto is_asked_for_it = [&](const NpyArray& array) {
    const bool both_tell = is_split_name(array.name) && is_split_name(images.name);
    return !array.asked_as.empty() && (is_of_split(array) || !both_tell);
  };
  NpyArrays found = filtered(filtered(candidates, fits), is_of_split);
  const NpyArrays asked = filtered(candidates, is_asked_for_it);
  if (found.empty()) found = filtered(asked, fits);
  if (found.empty() && asked.size() == 1 && is_of_split(asked[0])) {
    throw InputError("{} has {}, but {} has {}; give a label for each", asked[0].file.name(),
                     count_of(asked[0].rows(), "row"), images.file.name(), images.rows());
  }
  if (images.rank() == 2)
    narrow_down(found, [](const NpyArray& array) { return is_label_name(array.name); });
  narrow_down(found,
              [](const NpyArray& array) { return without_split_word(array.name) == "labels"; });
  narrow_down(found,
              [](const NpyArray& array) { return group_hint_in(array.name) == GroupHint::none; });
  if (found.size() <= 1) return found;
  throw InputError(
      "several arrays could be the labels of {}: {}; choose with --labels NAME, or give --labels "
      "none",
      images.file.name(), list_arrays(found));
}

void note_labels(const NpyArray& labels, const NpyArray& images, Catalogue& catalogue) {
  note_label_array(labels.file.name(), images.file.name(), catalogue);
  if (!labels.asked_as.empty() || is_label_name(labels.name)) return;
  log_warning("taking {} as the labels of {}; if it is something else, give --labels none",
              labels.name, images.name);
}

void remove_array(NpyArrays& arrays, const NpyArray& used) {
  std::erase_if(arrays,
                [&](const NpyArray& array) { return array.file.name() == used.file.name(); });
}

/// Whether the arrays that stand for the labels hold targets. One split's can look like classes by
/// chance.
bool have_targets(const NpyArrays& all_images, const NpyArrays& candidates,
                  const ConvertOptions& options, const Catalogue& catalogue) {
  return std::ranges::any_of(all_images, [&](const NpyArray& images) {
    const NpyArrays chosen = choose_labels(images, candidates);
    if (chosen.empty() || (chosen[0].asked_as.empty() && !is_label_name(chosen[0].name)))
      return false;
    return holds_targets(read_npy_number_rows(chosen[0]), options, catalogue);
  });
}

/// An array `targets` is carried as it is, but its numbers also balance the splits.
void note_carried_targets(const NpyArrays& unused, const NpyArray& images, Catalogue& catalogue) {
  for (const NpyArray& array : unused) {
    if (is_targets_name(array.name) && array.split() == images.split()) {
      balance_by(read_npy_number_rows(array), catalogue);
    }
  }
}

/// Fields and masks can be as large as the images, and so are read beside them.
std::unique_ptr<RowArray> open_row_array(NpyArray array, const UnlabelledRows& images,
                                         const AxisOrder& axes, Catalogue& catalogue) {
  if (!array.could_be_field()) return read_npy_rows(array, axes);
  if (array.file.files->is_archive()) {
    array.file.files = catalogue.file_sets.emplace_back(open_archive(images.source.source)).get();
  }
  return stream_npy_rows(array, axes);
}

/// Takes from `unused` the arrays that have a row for each of the `images`.
RowArrays take_row_arrays(NpyArrays& unused, const UnlabelledRows& images, const AxisOrder& axes,
                          const ConvertOptions& options, Catalogue& catalogue) {
  RowArrays arrays;
  for (const NpyArray& array : NpyArrays(unused)) {
    if (array.split() != images.split) continue;
    if (array.rows() != images.rows && !is_field(array, options)) continue;
    if (!is_dropped_array(array.name, without_split_word(array.name), options, catalogue)) {
      if (array.rows() != images.rows) {
        throw InputError("{} has {}, but {} has {}; give targets for each, or --drop-array {}",
                         array.file.name(), count_of(array.rows(), "row"), images.name, images.rows,
                         array.name);
      }
      std::unique_ptr<RowArray> rows = open_row_array(array, images, axes, catalogue);
      if (!rows) continue;
      arrays.push_back(std::move(rows));
    }
    remove_array(unused, array);
  }
  return arrays;
}

/// The files that --labels names, and that hold fields.
std::vector<Path> npy_field_files(const ConvertOptions& options) {
  std::vector<Path> found;
  for (const std::string& name : options.labels) {
    if (!is_npy_name(name) || !names_label_file(name)) continue;
    const std::unique_ptr<FileSet> file = open_files({name});
    if (NpyArray({file.get(), 0}).could_be_field()) found.emplace_back(name);
  }
  return found;
}

bool is_among_files(const NpyArray& array, const std::vector<Path>& files) {
  std::error_code absent;
  return std::ranges::any_of(files, [&](const Path& file) {
    return std::filesystem::equivalent(file, array.file.name(), absent);
  });
}

/// None where they are a file for each image.
NpyArrays arrays_in(FileSet& files, const Path& source, const ConvertOptions& options) {
  if (options.each_file == "sample") return {};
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
  const std::vector<Path> field_files = npy_field_files(options);
  const auto belongs_to_many = [&](const NpyArray& array) {
    const std::string folder = array.file.entry().folder();
    return array.is_vector() ||
           (is_field(array, options) && (folder.empty() || is_split_name(folder)));
  };
  if (!is_asked && field_files.empty() && std::ranges::none_of(arrays, belongs_to_many)) return {};
  // Such a file may lie beside the images, and is read by its own path.
  std::erase_if(arrays, [&](const NpyArray& array) {
    return arrays.size() > 1 && is_among_files(array, field_files);
  });
  return arrays;
}

}  // namespace

bool add_numpy_arrays(FileSet& files, const NamedSplit& source, const ConvertOptions& options,
                      Catalogue& catalogue) {
  NpyArrays unused = arrays_in(files, source.source, options);
  if (unused.empty()) return false;
  const NpyArrays all_images = choose_images(unused, options, source.source);
  for (const NpyArray& images : all_images) remove_array(unused, images);
  const NpyArrays candidates = label_candidates(unused, options, catalogue);
  const bool has_label_files = !npy_field_files(options).empty() ||
                               std::ranges::any_of(options.labels, [](const std::string& name) {
                                 return !is_npy_name(name) && names_label_file(name);
                               });
  const bool has_targets = have_targets(all_images, candidates, options, catalogue);
  for (const NpyArray& images : all_images) {
    const std::string layout = layout_of_inputs(images, options);
    catalogue.add_rows(open_npy_images(images, layout), images.rows(), images.split(), {});
    const NpyArrays chosen = choose_labels(images, candidates);
    for (const NpyArray& labels : chosen) {
      note_labels(labels, images, catalogue);
      if (has_targets) {
        give_targets(read_npy_number_rows(labels), catalogue);
      } else {
        catalogue.label_last_rows(read_npy_labels(labels, catalogue));
      }
      remove_array(unused, labels);
      catalogue.used_labels.insert(labels.asked_as);
    }
    const AxisOrder axes = axes_of_images(images, layout);
    const UnlabelledRows rows{images.file.name(),     images.rows(), images.split(),
                              all_images.size() == 1, source,        axes};
    if (chosen.empty() && has_label_files) label_from_file(rows, options, catalogue);
    note_carried_targets(unused, images, catalogue);
    carry_arrays(take_row_arrays(unused, rows, axes, options, catalogue), options, catalogue);
  }
  if (!unused.empty())
    log_warning("left out the arrays {}, which hold no numbers or texts for each image",
                list_arrays(unused));
  catalogue.kinds.insert("NumPy arrays");
  return true;
}

}  // namespace convoy
