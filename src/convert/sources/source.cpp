#include "source.h"

#include "carrying.h"
#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/base/samples.h"
#include "convoy/io/hdf5/h5.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/text/utf8.h"
#include "labels/array_targets.h"
#include "labels/label_arrays.h"
#include "labels/labelling.h"
#include "labels/side_text.h"
#include "pairs/pairs.h"

namespace convoy {
namespace {

using namespace std::string_view_literals;

enum class SourceKind { folder, archive, hdf5, image, table, text };

/// MATLAB puts a header of its own first.
bool starts_hdf5(std::string_view start) {
  return start.starts_with("\x89HDF") ||
         (start.size() > 512 && start.substr(512).starts_with("\x89HDF"));
}

/// A flag for a column makes a table of any text, such as UCI's .data files.
bool names_columns(const TableColumns& columns) {
  return !columns.label.empty() || !columns.targets.empty() || !columns.features.empty();
}

SourceKind kind_of_source(const Path& source, const ConvertOptions& options) {
  std::error_code unreachable;
  if (std::filesystem::is_directory(source, unreachable)) return SourceKind::folder;
  const std::string start = while_reading(source, [&] {
    if (std::filesystem::is_other(source, unreachable))
      throw InputError("it is not a regular file");
    return inflated(open_stream(source))->read_up_to(1024);
  });
  if (start.empty()) throw InputError("cannot read {}: it is empty", source);
  if (is_table_name(source.native())) return SourceKind::table;
  if (starts_archive(start)) {
    const bool is_workbook = is_among(lowercase(source.extension().string()), {".xlsx", ".ods"});
    return is_workbook ? SourceKind::table : SourceKind::archive;
  }
  if (starts_hdf5(start)) return SourceKind::hdf5;
  if (const std::string fix = h5::fix_for_older_format(start); !fix.empty()) {
    throw InputError("cannot read {}: {}", source, fix);
  }
  if (has_image_signature(start)) return SourceKind::image;
  const std::string ending = lowercase(source.extension().string());
  if (is_json_name(source)) return SourceKind::text;
  // A failed download leaves a web page under the archive's name.
  const bool is_misnamed = is_among(ending, {".zip", ".tar", ".tgz", ".npz", ".h5", ".hdf5"}) ||
                           source.stem().extension() == ".tar" ||
                           image_extension_length(source.native()) > 0;
  // UTF-16 is full of NULs. A .txt without its byte-order mark is refused later, with --encoding.
  const bool may_be_text = !contains(start, "\0"sv) || has_byte_order_mark(start) ||
                           !options.encoding.empty() || ending == ".txt";
  if (!is_misnamed && may_be_text) {
    return names_columns(options.columns) ? SourceKind::table : SourceKind::text;
  }
  throw InputError(
      "{} is not a folder, an archive, an image, a NumPy or HDF5 file, or UTF-8 text; for IDX "
      "files or CIFAR's batches, give their folder",
      source);
}

using ImageListings = std::vector<ImageListing>;

void add_files(std::unique_ptr<FileSet> opened, const NamedSplit& source,
               const ConvertOptions& options, Catalogue& catalogue, ImageListings& listings) {
  FileSet& files = *catalogue.file_sets.emplace_back(std::move(opened));
  if (add_class_arrays(files, source.source, options, catalogue)) return;
  if (add_numpy_arrays(files, source, options, catalogue)) return;
  if (!options.inputs.empty() || !options.layout.empty()) {
    throw InputError(
        "--inputs and --layout are for NumPy and HDF5 arrays of many images, and {} holds none; "
        "leave them out",
        source.source);
  }
  if (add_idx_files(files, catalogue) || add_cifar_batches(files, catalogue)) return;
  if (options.masks.empty()) refuse_unasked_class_arrays(files, source.source, options);
  listings.push_back(list_images(files, source, options, catalogue));
}

/// A source of image files goes to the `listings`, and any other to the catalogue.
void add_source(const NamedSplit& source, const ConvertOptions& options, Catalogue& catalogue,
                ImageListings& listings) {
  const Path& path = source.source;
  switch (kind_of_source(path, options)) {
    case SourceKind::folder:
      return add_files(open_folder(path), source, options, catalogue, listings);
    case SourceKind::archive:
      return add_files(open_archive(path), source, options, catalogue, listings);
    case SourceKind::image:
      return add_files(open_files({path}), source, options, catalogue, listings);
    case SourceKind::hdf5:
      return add_hdf5_file(source, options, catalogue);
    case SourceKind::table:
      throw InputError(
          "{} is a table, but the other sources are not; if it labels them, give it with --labels",
          path);
    case SourceKind::text:
      throw InputError("{} is text, but the other sources are not; convert it on its own", path);
  }
}

void rename_split(std::span<Item> items, const NamedSplit& source, Names& splits) {
  const int32_t found = items.front().split;
  for (Item& item : items) {
    if (item.split != found) {
      throw InputError("{} has splits of its own ({}, {}); give it as the SOURCE, without --split",
                       source.source, splits[found], splits[item.split]);
    }
    item.split = splits.add(source.name);
  }
}

/// Whether all sources are tables of features. Throws if not, and a flag for such tables is given.
bool are_feature_tables(const ConvertOptions& options) {
  const std::vector<NamedSplit> sources = sources_of(options);
  const auto is_table = [&](const NamedSplit& each) {
    return kind_of_source(each.source, options) == SourceKind::table;
  };
  if (std::ranges::all_of(sources, is_table)) return true;
  const TableColumns& columns = options.columns;
  if (!columns.id.empty() || !columns.features.empty() || !columns.dropped.empty()) {
    throw InputError(
        "--id-column, --feature-columns and --drop-column are for a SOURCE that is a table of "
        "features; leave them out");
  }
  return false;
}

/// Features and signals must have one shape, and take none of the steps for pixels.
void check_numbers(const ConvertOptions& options, const Catalogue& catalogue) {
  const Shape shape = catalogue.numbers_shape();
  const auto describe = [](const Shape& each) {
    return each.empty() ? "images" : describe_samples(each);
  };
  for (const auto& reader : catalogue.readers) {
    if (reader->numbers_shape == shape) continue;
    throw InputError("{} is among {}, but {} is among {}; make them alike",
                     catalogue.readers[0]->name_of(0), describe(shape), reader->name_of(0),
                     describe(reader->numbers_shape));
  }
  if (shape.empty() || !changes_pixels(options.preprocessing)) return;
  throw InputError(
      "--size, --channels, --spacing, --window and --z-score are for images, but the source holds "
      "{}; leave them out, since a job's mean and std normalise these",
      describe(shape));
}

/// In a split with class folders, an image beside them has no label.
void leave_out_loose_images(const ConvertOptions& options, Catalogue& catalogue) {
  std::set<int32_t> labelled;
  for (const Item& item : catalogue.items) {
    if (item.label != no_name && !item.is_left_out) labelled.insert(item.split);
  }
  std::vector<std::string> loose;
  std::set<int32_t> unlabelled;
  for (Item& item : catalogue.items) {
    if (item.label != no_name || item.targets != no_name || item.is_left_out) continue;
    item.is_left_out = labelled.contains(item.split);
    if (item.is_left_out) loose.push_back(item.file.empty() ? item.name() : item.file);
    if (!item.is_left_out) unlabelled.insert(item.split);
  }
  report_left_out("images that are in no class folder", loose);
  const bool may_want_labels = catalogue.kinds.contains("image files") && options.labels.empty() &&
                               options.captions.empty() && !options.label_rules.uses_names();
  const char* hint =
      "; if a table has them, give --labels FILE, and if the file names do, as in"
      " cat.12.jpg, give --label-from-name";
  for (const int32_t split : unlabelled) {
    const std::string message = fmt::format("the split {} gets no labels{}",
                                            catalogue.splits[split], may_want_labels ? hint : "");
    if (labelled.empty()) {
      log_info(message);
    } else {
      log_warning(message);
    }
  }
}

/// The items from `first` on are those of that source.
void close_source(size_t first, const NamedSplit& source, Catalogue& catalogue) {
  const std::span<Item> added = std::span(catalogue.items).subspan(first);
  if (added.empty()) throw InputError("{} holds no images", source.source);
  if (!source.name.empty()) rename_split(added, source, catalogue.splits);
}

void add_sources(const ConvertOptions& options, Catalogue& catalogue) {
  if (are_feature_tables(options)) return add_feature_tables(options, catalogue);
  ImageListings listings;
  for (const NamedSplit& source : sources_of(options)) {
    const size_t first = catalogue.items.size();
    const size_t listed = listings.size();
    add_source(source, options, catalogue, listings);
    if (listings.size() == listed) close_source(first, source, catalogue);
  }
  const auto has_masks = [](const ImageListing& listing) { return !listing.masks.empty(); };
  if (!options.masks.empty() || std::ranges::any_of(listings, has_masks)) {
    return add_pairs(std::move(listings), options, catalogue);
  }
  for (const ImageListing& listing : listings) {
    const size_t first = catalogue.items.size();
    add_image_files(listing, catalogue);
    close_source(first, listing.source, catalogue);
  }
}

void label_items(const ConvertOptions& options, Catalogue& catalogue) {
  apply_name_labels(options, catalogue);
  apply_label_tables(options, catalogue);
  rename_classes(options.label_rules.renamings, catalogue);
  finish_targets(options, catalogue);
  if (!options.label_rules.as_classes) {
    require_plain_classes(catalogue);
    warn_of_numbered_measurements(catalogue);
  }
  require_plain_groups(catalogue);
  leave_out_loose_images(options, catalogue);
  apply_captions(options, catalogue);
}

}  // namespace

std::unique_ptr<FileSet> open_mask_source(const Path& source) {
  const SourceKind kind = kind_of_source(source, ConvertOptions());
  if (kind == SourceKind::folder) return open_folder(source);
  if (kind == SourceKind::archive) return open_archive(source);
  if (kind == SourceKind::image) return open_files({source});
  throw InputError("--masks names {}, which is no folder, archive or image", source);
}

std::vector<NamedSplit> sources_of(const ConvertOptions& options) {
  std::vector<NamedSplit> sources = options.splits;
  if (!options.source.empty()) sources.insert(sources.begin(), {"", options.source});
  return sources;
}

bool changes_pixels(const Preprocessing& steps) {
  return !steps.size.empty() || steps.channels > 0 || !steps.spacing.empty() ||
         !steps.window.empty() || steps.z_score;
}

void log_signal_layout(const std::string& array, const std::string& layout) {
  log_info("taking {} for signals, as with --layout {}; for images, give --layout nhw", array,
           layout);
}

bool is_json_name(const Path& source) {
  const Path name = lowercase(unpacked_name(source.native()));
  return is_among(name.extension(), {".json", ".jsonl", ".ndjson"});
}

bool is_text_source(const Path& source, const ConvertOptions& options) {
  return kind_of_source(source, options) == SourceKind::text;
}

bool is_hdf5_file(const Path& file) {
  try {
    return starts_hdf5(open_stream(file)->read_up_to(1024));
  } catch (const InputError& error) {
    fail_to_read(file, error.what());
  }
}

Catalogue make_catalogue(const ConvertOptions& options) {
  Catalogue catalogue;
  read_listed_classes(options, catalogue);
  add_sources(options, catalogue);
  require_listed_classes(options, catalogue);
  check_numbers(options, catalogue);
  require_used_label_files(options, catalogue);
  require_dropped_arrays(options, catalogue);
  (catalogue.pairs ? finish_pairs : label_items)(options, catalogue);
  std::vector<std::string> others;
  for (const SideFile& file : catalogue.side_files) {
    if (!file.is_used) others.push_back(as_utf8(file.path()));
  }
  report_left_out("files that are not images", others);
  return catalogue;
}

}  // namespace convoy
