// Any HDF5 file that training reads, and Fuel's images of varying size.
#include "carrying.h"
#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/base/samples.h"
#include "convoy/data/describe.h"
#include "convoy/data/foreign/names.h"
#include "convoy/data/foreign/ragged.h"
#include "convoy/data/preprocessing.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/image/values.h"
#include "labels/array_targets.h"
#include "labels/label_arrays.h"
#include "source.h"

namespace convoy {
namespace {

class DatasetReader final : public Reader {
 public:
  DatasetReader(DatasetLocation location, DatasetInfo info)
      : Reader(info.name), location_(std::move(location)), info_(std::move(info)) {
    if (is_features_or_signal(info_.image_shape)) numbers_shape = info_.image_shape;
  }

  /// The file is open only from the first row to the last, since it may hold much decoded data.
  std::string fetch(int64_t row) override {
    if (!dataset_) dataset_ = open_dataset(location_);
    RowBuffer buffer(info_.fields(), 1);
    dataset_->read({row, row + 1}, buffer, 0);
    if (row + 1 == info_.rows) dataset_.reset();
    return std::string(buffer.find<char>(field::image), info_.image_bytes());
  }

  Image decode(int64_t /*row*/, std::string_view fetched, int64_t /*size*/) const override {
    const ValueType type{info_.pixel_type == DType::f32 ? 'f' : 'u', size_of(info_.pixel_type)};
    return image_of_values(fetched, type, format_of_shape(info_.image_shape, info_.pixel_type));
  }

 private:
  DatasetLocation location_;
  DatasetInfo info_;
  std::unique_ptr<Dataset> dataset_;
};

class RaggedReader final : public Reader {
 public:
  RaggedReader(std::unique_ptr<RaggedSplit> split, std::string name)
      : Reader(std::move(name)), split_(std::move(split)) {}

  /// The pixels, and then a line with their shape.
  std::string fetch(int64_t row) override {
    const RaggedImage image = split_->read(row);
    return fmt::format("{}\n{}", image.pixels,
                       image.shape.empty() ? "" : format_shape(image.shape));
  }

  Image decode(int64_t /*row*/, std::string_view fetched, int64_t size) const override {
    const std::string_view pixels = fetched.substr(0, fetched.rfind('\n'));
    if (pixels.size() + 1 == fetched.size()) return decode_image(pixels, {size});
    Shape shape{1};
    for (const std::string& extent : split(fetched.substr(pixels.size() + 1), 'x')) {
      shape.push_back(leading_integer(extent));
    }
    return image_of_row(pixels, {}, {shape, "nchw"});
  }

 private:
  std::unique_ptr<RaggedSplit> split_;
};

void check_rows_of(const std::string& name, int64_t rows) {
  with_context(fmt::format("cannot convert {}", name), [&] { check_row_count(rows); });
}

/// Without labels, /classes names the masks' classes or the targets, whose numbers are copied.
void note_output_names(const std::vector<std::string>& names, const std::string& source,
                       Catalogue& catalogue) {
  if (names.empty()) return;
  if (!catalogue.output_names.empty() && catalogue.output_names != names) {
    throw InputError(
        "{} has other /classes than an earlier source, so their masks or targets would not match; "
        "give all sources the same list",
        source);
  }
  catalogue.output_names = names;
}

/// Whether the labels or targets are to come from the file of the images.
bool looks_for_own_labels(const ConvertOptions& options) {
  return options.labels != std::vector<std::string>{"none"} &&
         std::ranges::none_of(options.labels, names_label_file);
}

/// `images` lacks only its number of rows and its axes. `targets` is null unless they stand for the
/// labels.
void add_hdf5_split(const DatasetLocation& location, UnlabelledRows images,
                    const NumberRows* targets, const ConvertOptions& options,
                    Catalogue& catalogue) {
  const bool has_own_labels = location.content.kind == RowContent::Kind::label;
  std::unique_ptr<Reader> reader;
  std::vector<int32_t> numbers;
  std::vector<std::string> classes;
  if (std::unique_ptr<RaggedSplit> ragged = RaggedSplit::open(location)) {
    images.rows = ragged->rows();
    check_rows_of(images.name, images.rows);
    numbers = ragged->labels();
    reader = std::make_unique<RaggedReader>(std::move(ragged), images.name);
  } else {
    const std::unique_ptr<Dataset> dataset = open_dataset(location);
    images.rows = dataset->info().rows;
    check_rows_of(images.name, images.rows);
    dataset->require_written();
    numbers = read_labels(location);
    classes = dataset->info().classes;
    reader = std::make_unique<DatasetReader>(location, dataset->info());
  }
  catalogue.add_rows(std::move(reader), images.rows, location.split, {});
  if (has_own_labels && !numbers.empty()) {
    return catalogue.label_last_rows(
        catalogue.numbered_labels({numbers.begin(), numbers.end()}, classes, images.name));
  }
  if (looks_for_own_labels(options)) note_output_names(classes, images.name, catalogue);
  if (targets != nullptr) return give_targets(*targets, catalogue);
  images.axes = axes_of_images(location);
  label_from_file(images, options, catalogue);
}

/// The numbers that a split has as its `targets`, or in place of labels.
struct SplitNumbers {
  NumberRows numbers;
  std::optional<TargetArray> array;
};

SplitNumbers numbers_of(const DatasetLocation& split) {
  SplitNumbers found;
  if (split.content.kind != RowContent::Kind::label) return found;
  found.array =
      visit_target_rows(split, [&](std::span<const double> row) { found.numbers.add(row); });
  if (!found.array) return {};
  found.numbers.name = Path(found.array->path).filename();
  found.numbers.origin = fmt::format("{} in {}", found.array->path, split.file);
  return found;
}

/// Each split of the file, with the array that --labels names in it.
std::vector<DatasetLocation> locate_splits(const Path& file, const ConvertOptions& options,
                                           Catalogue& catalogue) {
  DatasetLocation location{.file = file, .inputs = options.inputs, .layout = options.layout};
  std::string asked;
  if (looks_for_own_labels(options)) {
    if (const auto arrays = asked_label_arrays(options); arrays.size() == 1) asked = arrays[0];
  }
  // Fields are carried along with the other arrays.
  const bool has_fields = looks_for_own_labels(options) && has_fields_for_labels(file, asked);
  if (has_fields || !looks_for_own_labels(options))
    location.content.kind = RowContent::Kind::nothing;
  if (!has_fields && !asked.empty()) catalogue.used_labels.insert(asked);
  const std::vector<std::string> names = splits_of(location);
  std::vector<DatasetLocation> splits;
  for (const std::string& split : names) {
    const bool is_of_another =
        names.size() > 1 && is_split_name(asked) && split_named_in(asked) != split_named_in(split);
    location.labels = is_of_another && !has_fields ? "" : asked;
    location.split = split;
    splits.push_back(location);
    const std::string layout =
        changes_pixels(options.preprocessing) ? "" : find_signal_layout(location, true);
    if (layout.empty()) continue;
    splits.back().layout = layout;
    log_signal_layout(fmt::format("{}:{}", file, split), layout);
  }
  return splits;
}

/// Where any split has targets in place of labels, all have, and the `splits` then ask for no
/// labels. Returns the paths of those arrays.
std::set<std::string> take_labels_as_targets(std::vector<DatasetLocation>& splits,
                                             const std::vector<SplitNumbers>& numbers,
                                             const ConvertOptions& options,
                                             const Catalogue& catalogue) {
  std::set<std::string> paths;
  bool has_targets = false;
  for (size_t index = 0; index < splits.size(); ++index) {
    const auto& [rows, array] = numbers[index];
    // An array `targets` that no flag names is carried as it is.
    const bool is_named = !splits[index].labels.empty();
    if (!array || !array->is_taken_for_labels || (array->is_named_targets && !is_named)) continue;
    paths.insert(array->path);
    if (is_named || is_label_name(rows.name)) {
      has_targets = has_targets || holds_targets(rows, options, catalogue);
    }
  }
  if (!has_targets) return {};
  for (DatasetLocation& split : splits) split.content.kind = RowContent::Kind::nothing;
  return paths;
}

/// A dataset that is converted again keeps the record of what was done to its pixels.
void note_earlier_preprocessing(const Path& file, Catalogue& catalogue) {
  const Tree record = read_preprocessing(file);
  if (!record.has("source")) return;  // It is someone's own note, or there is none.
  const Tree& earlier = catalogue.earlier_preprocessing;
  if (!earlier.is(Tree::Kind::null)) {
    const std::string difference =
        preprocessing_difference({file, record}, {"an earlier source", earlier});
    if (!difference.empty()) throw InputError("{}; convert their images together", difference);
  }
  catalogue.earlier_preprocessing = record;
  catalogue.features = feature_columns_in(record);
}

}  // namespace

void add_hdf5_file(const NamedSplit& source, const ConvertOptions& options, Catalogue& catalogue) {
  std::vector<DatasetLocation> splits = locate_splits(source.source, options, catalogue);
  const std::vector<SplitNumbers> numbers = transformed(splits, numbers_of);
  const std::set<std::string> target_paths =
      take_labels_as_targets(splits, numbers, options, catalogue);
  report_left_out("arrays that lie in no split", stray_images_of(splits.front()));
  note_earlier_preprocessing(source.source, catalogue);
  CarriedArrays carried =
      find_carried_arrays(splits, [&](const std::string& path, const std::string& name) {
        return target_paths.contains('/' + path) ||
               is_dropped_array(path, name, options, catalogue);
      });
  for (size_t index = 0; index < splits.size(); ++index) {
    const DatasetLocation& split = splits[index];
    const auto& [rows, array] = numbers[index];
    const bool has_targets = array && target_paths.contains(array->path);
    add_hdf5_split(split,
                   {.name = fmt::format("{}:{}", split.file, split.split),
                    .split = split.split,
                    .is_whole_source = splits.size() == 1,
                    .source = source},
                   has_targets ? &rows : nullptr, options, catalogue);
    if (array && array->is_named_targets && !has_targets) balance_by(rows, catalogue);
    carry_arrays(std::move(carried.by_split[split.split]), options, catalogue);
  }
  if (const std::string& asked = splits.front().labels;
      !asked.empty() && !catalogue.used_labels.contains(asked)) {
    throw InputError("{} in {} does not have a row for each image, so it cannot be their targets",
                     asked, source.source);
  }
  std::ranges::move(carried.whole, std::back_inserter(catalogue.whole_arrays));
  report_left_out("arrays that have no row for each image, or are of a type that cannot be copied",
                  carried.left_out);
  catalogue.kinds.insert("HDF5");
}

}  // namespace convoy
