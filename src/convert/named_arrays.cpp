#include "named_arrays.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "arrangement.h"
#include "carrying.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/unaligned.h"
#include "sources/npy_array.h"
#include "sources/source.h"

namespace convoy {
namespace {

using ArraysBySplit = std::map<std::string, std::vector<NpyArray>>;

Field field_for(const NpyArray& array) {
  const auto& [shape, type] = std::tie(array.header.shape, array.header.type);
  const bool is_byte = type.kind == 'u' && type.bytes == 1;
  const DType dtype = type.kind == 'f' ? DType::f32 : is_byte ? DType::u8 : DType::i32;
  return {array.name, {shape.begin() + 1, shape.end()}, dtype};
}

/// The arrays of one split of one source, which are read side by side.
class ArrayRows final : public Reader {
 public:
  explicit ArrayRows(std::vector<NpyArray> columns, const std::string& source)
      : Reader(source), columns_(std::move(columns)), fields_(transformed(columns_, field_for)) {}

  const Fields& fields() const { return fields_; }
  const std::string& source() const { return source_; }

  /// The row's bytes in each of fields().
  std::vector<std::string> read(int64_t row) {
    if (streams_.empty()) open_streams();
    std::vector<std::string> values;
    for (size_t i = 0; i < columns_.size(); ++i) {
      values.push_back(converted(i, row, streams_[i].read_or_stop(row)));
    }
    if (row + 1 == columns_[0].rows()) streams_.clear();
    return values;
  }

  // Such rows are no images.
  std::string fetch(int64_t /*position*/) override { throw std::logic_error("no image to fetch"); }
  Image decode(int64_t /*position*/, std::string_view /*fetched*/,
               int64_t /*size*/) const override {
    throw std::logic_error("no image to decode");
  }

 private:
  void open_streams() {
    for (const NpyArray& array : columns_) {
      const NpyHeader& header = array.header;
      streams_.emplace_back(array.file, header.bytes, header.shape, header.type.bytes,
                            header.is_fortran);
    }
  }

  std::string converted(size_t column, int64_t row, std::string stored) {
    const NpyArray& array = columns_[column];
    const Field& field = fields_[column];
    if (field.dtype == DType::u8) return stored;
    numbers_.resize(element_count(field.shape));
    read_values(stored, array.header.type, numbers_);
    const bool is_real = field.dtype == DType::f32;
    const double most = is_real ? std::numeric_limits<float>::max() : largest_exact_integer;
    std::string bytes(field.bytes(), '\0');
    auto* out = reinterpret_cast<std::byte*>(bytes.data());
    for (int64_t i = 0; i < std::ssize(numbers_); ++i) {
      if (!(std::abs(numbers_[i]) <= most)) refuse_value(array, row, numbers_[i]);
      if (is_real) store_unaligned(out, i, static_cast<float>(numbers_[i]));
      if (!is_real) store_unaligned(out, i, static_cast<int32_t>(numbers_[i]));
    }
    return bytes;
  }

  [[noreturn]] static void refuse_value(const NpyArray& array, int64_t row, double value) {
    if (array.header.type.kind == 'f') {
      throw InputError(
          "row {} of {} has a value that is NaN or infinite as float32; replace it, as "
          "np.nan_to_num does, and mark it in an array of its own, or give --drop-array {}",
          row, array.file.name(), array.name);
    }
    throw InputError(
        "row {} of {} has the integer {:.0f}, but a module gets integers exactly only up to {}; "
        "number its values from 0, store them as floats, or give --drop-array {}",
        row, array.file.name(), value, largest_exact_integer, array.name);
  }

  std::vector<NpyArray> columns_;
  Fields fields_;
  std::vector<RowStream> streams_;
  std::vector<double> numbers_;
};

FileSet& open_array_source(const Path& source, Catalogue& catalogue) {
  std::error_code absent;
  if (std::filesystem::is_directory(source, absent)) {
    return *catalogue.file_sets.emplace_back(open_folder(source));
  }
  if (is_hdf5_file(source)) {
    throw InputError(
        "{} is an HDF5 file, whose arrays a job reads as they are; name it in the job, with no "
        "conversion",
        source);
  }
  const bool is_npy = is_npy_name(source.native());
  if (!is_npy && !starts_archive(inflated(open_stream(source))->read_up_to(1024))) {
    throw InputError("--arrays takes a .npz file or a folder of .npy files, which {} is not",
                     source);
  }
  return *catalogue.file_sets.emplace_back(is_npy ? open_files({source}) : open_archive(source));
}

/// An archive has one open file at a time, so each array gets an archive of its own.
std::vector<NpyArray> list_npy_arrays(const Path& source, Catalogue& catalogue) {
  constexpr int64_t most_arrays = 256;
  FileSet& files = open_array_source(source, catalogue);
  std::vector<NpyArray> arrays;
  for (size_t index = 0; index < files.entries().size(); ++index) {
    if (!is_npy_name(files.entries()[index].path)) continue;
    if (std::ssize(arrays) == most_arrays) {
      throw InputError(
          "{} has over {} arrays; --arrays takes a few, each with all samples along its first "
          "axis, as np.stack gives them",
          source, most_arrays);
    }
    NpyArray& array = arrays.emplace_back(ArrayFile{&files, index});
    if (files.is_archive()) {
      array.file.files = catalogue.file_sets.emplace_back(open_archive(source)).get();
    }
  }
  if (arrays.empty()) throw InputError("{} holds no NumPy arrays", source);
  return arrays;
}

/// `x_test` is the `x` of a split if there is another `x`, or if all names speak of splits. So
/// `is_valid` stays what it is.
ArraysBySplit sort_into_splits(const std::vector<NpyArray>& arrays, const NamedSplit& source) {
  const auto bare_name = [](const NpyArray& array) { return without_split_word(array.name); };
  const bool do_all_tell = std::ranges::all_of(
      arrays, [&](const NpyArray& array) { return bare_name(array) != array.name; });
  ArraysBySplit splits;
  for (NpyArray array : arrays) {
    const std::string bare = bare_name(array);
    const bool tells =
        bare != array.name &&
        (do_all_tell || (source.name.empty() && std::ranges::count(arrays, bare, bare_name) > 1));
    const std::string split = split_named_in(tells ? array.name : array.file.entry().folder());
    if (tells) array.name = bare;
    splits[split].push_back(std::move(array));
  }
  if (source.name.empty()) return splits;
  if (splits.size() == 1) return {{source.name, splits.begin()->second}};
  throw InputError("{} has splits of its own ({}); give it as the SOURCE, without --split",
                   source.source, join(keys_of(splits)));
}

void check_named_array(const NpyArray& array) {
  const auto refuse = [&](const char* problem) {
    throw InputError("{} {}, or leave it out with --drop-array {}", array.file.name(), problem,
                     array.name);
  };
  const char kind = array.header.type.kind;
  if (kind == 'O') refuse("holds Python objects; pad its rows to one shape and save numbers");
  if (kind == 'c') refuse("holds complex numbers; save their real and imaginary parts");
  if (!array.header.type.is_number())
    refuse("holds no plain numbers; save an array for each field");
  if (element_count(array.header.shape) == 0) refuse("is empty; fill it");
  if (array.row_values() > input_limit::sample_values / array.header.type.bytes) {
    refuse("has rows that are too large; cut them into smaller ones");
  }
}

/// Those that the dataset gets, by name.
std::vector<NpyArray> kept_arrays(const std::vector<NpyArray>& all, const ConvertOptions& options,
                                  Catalogue& catalogue) {
  std::vector<NpyArray> kept;
  std::vector<std::string> left_out;
  for (const NpyArray& array : all) {
    const std::string stem = Path(array.file.base()).stem();
    if (is_dropped_array(stem, array.name, options, catalogue)) continue;
    if (array.rank() == 0 || array.holds_text()) {
      left_out.push_back(stem);
      continue;
    }
    check_named_array(array);
    kept.push_back(array);
  }
  report_left_out("texts and single values, which are no arrays of numbers", left_out);
  std::ranges::sort(kept, {}, &NpyArray::name);
  return kept;
}

void require_one_row_each(const std::vector<NpyArray>& arrays) {
  for (size_t i = 1; i < arrays.size(); ++i) {
    const NpyArray& before = arrays[i - 1];
    const NpyArray& array = arrays[i];
    if (array.name == before.name) {
      throw InputError("{} and {} would both be the array '{}' of one split; rename one",
                       before.file.name(), array.file.name(), array.name);
    }
    if (array.rows() == before.rows()) continue;
    throw InputError(
        "{} has {}, but {} has {}; give every array a row for each sample, or leave one out with "
        "--drop-array NAME",
        array.file.name(), count_of(array.rows(), "row"), before.file.name(), before.rows());
  }
}

/// Gives the catalogue's last rows the groups that must stay whole, and the classes that are
/// shared out evenly.
void note_groups_and_classes(const std::vector<NpyArray>& arrays, int64_t rows,
                             const ConvertOptions& options, Catalogue& catalogue) {
  const AxisOrder no_positions({rows, 1}, "nc");
  RowArrays candidates;
  for (const NpyArray& array : arrays) {
    if (!array.is_vector() || array.rows() != rows) continue;
    const bool may_be_groups =
        group_hint_in(array.name) != GroupHint::none || array.name == options.columns.group;
    if (auto own = may_be_groups ? read_npy_rows(array, no_positions) : nullptr) {
      candidates.push_back(std::move(own));
    }
    if (!is_among(array.name, {"label", "labels"}) || array.header.type.kind == 'f') continue;
    int64_t width = 0;
    catalogue.label_last_rows(transformed(read_npy_numbers(array, width), [&](double label) {
      return catalogue.classes.add(fmt::to_string(label));
    }));
  }
  take_groups(candidates, options, catalogue);
}

void add_named_arrays(const NamedSplit& source, const ConvertOptions& options,
                      Catalogue& catalogue) {
  const std::vector<NpyArray> found = list_npy_arrays(source.source, catalogue);
  for (const auto& [split, all] : sort_into_splits(found, source)) {
    std::vector<NpyArray> kept = kept_arrays(all, options, catalogue);
    if (kept.empty()) throw InputError("{} has no array of numbers for {}", source.source, split);
    require_one_row_each(kept);
    const int64_t rows = kept[0].rows();
    while_reading(kept[0].file.name(), [&] { check_row_count(rows); });
    auto reader = std::make_unique<ArrayRows>(std::move(kept), source.source);
    // A damaged header could claim more rows than there is memory to list.
    constexpr int64_t unverified_rows = 1 << 22;
    if (rows > unverified_rows) reader->read(rows - 1);
    catalogue.add_rows(std::move(reader), rows, split, {});
    if (options.partition.is_asked()) note_groups_and_classes(all, rows, options, catalogue);
  }
}

ArrayRows& rows_of(const Item& item) {
  return dynamic_cast<ArrayRows&>(*item.reader);
}

/// The arrays of each split. All sources of a split must have the same.
std::vector<Fields> arrays_of_splits(const Catalogue& catalogue, const Arrangement& arrangement) {
  std::vector<const ArrayRows*> first(arrangement.sizes.size());
  for (size_t index = 0; index < catalogue.items.size(); ++index) {
    const ArrayRows& own = rows_of(catalogue.items[index]);
    const ArrayRows*& known = first[arrangement.places[index].split];
    if (known == nullptr) known = &own;
    if (known == &own || known->fields() == own.fields()) continue;
    throw InputError("{} holds {}, but {} holds {}, and they join one split; make them alike",
                     own.source(), describe_fields(own.fields()), known->source(),
                     describe_fields(known->fields()));
  }
  return transformed(first, [](const ArrayRows* rows) { return rows->fields(); });
}

}  // namespace

std::unique_ptr<ArrayWriter> transfer_named_arrays(const ConvertOptions& options,
                                                   const Tree& record) {
  Catalogue catalogue;
  for (const NamedSplit& source : sources_of(options)) add_named_arrays(source, options, catalogue);
  require_dropped_arrays(options, catalogue);
  const std::string& group = options.columns.group;
  if (!group.empty() && group != "none" && !catalogue.has_group_array) {
    throw InputError(
        "--group-column needs an array '{}' with one value a row, and fractions or folds to keep "
        "its groups apart in",
        group);
  }
  Arrangement arrangement = arrange(catalogue, options.partition);
  for (const std::string& warning : arrangement.warnings) log_warning(warning);
  std::vector<Fields> arrays = arrays_of_splits(catalogue, arrangement);
  auto writer =
      std::make_unique<ArrayWriter>(options.output,
                                    DatasetHeader{.preprocessing = record,
                                                  .splits = std::move(arrangement.header.splits),
                                                  .deflated = options.compress,
                                                  .max_shard_bytes = options.max_shard_bytes},
                                    std::move(arrays));
  // Rows without files keep their sources' order within each split.
  ProgressBar progress("converting", std::ssize(catalogue.items));
  for (int64_t index = 0; index < std::ssize(catalogue.items); ++index) {
    const Item& item = catalogue.items[index];
    writer->append(arrangement.places[index].split, rows_of(item).read(item.position));
    progress.update(index);
  }
  return writer;
}

}  // namespace convoy
