#include "convoy/convert/number_files.h"

#include <cstring>

#include "convoy/base/log.h"
#include "convoy/base/samples.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/text/utf8.h"
#include "feature_choice.h"
#include "feature_rows.h"
#include "labels/side_text.h"
#include "sources/npy_array.h"
#include "table_reading.h"

namespace convoy {
namespace {

class NumberRowsDataset final : public Dataset {
 public:
  NumberRowsDataset(Catalogue catalogue, const std::vector<Path>& files,
                    const NumberFileOptions& options)
      : catalogue_(std::move(catalogue)), info_(options.like), skips_bad_(options.skip_bad) {
    info_.name = "the input files";
    info_.rows = std::ssize(catalogue_.items);
    info_.files = files;
    info_.has_labels = false;
  }

  const DatasetInfo& info() const override { return info_; }
  void limit_labels(int64_t /*count*/) override {}

  /// `out` must have all fields, since the label tells which rows were skipped.
  void read(Range rows, RowBuffer& out, int64_t first) override {
    for (int64_t i = 0; i < rows.size(); ++i) {
      const bool is_usable =
          read_row(catalogue_.items[rows.begin + i], out.find(field::image, first + i));
      *out.find<int32_t>(field::label, first + i) = is_usable ? 0 : -1;
    }
  }

 private:
  bool read_row(const Item& item, std::byte* values) const {
    try {
      const Image row = item.reader->decode(item.position, item.reader->fetch(item.position), 0);
      std::memcpy(values, row.bytes.data(), row.bytes.size());
      return true;
    } catch (const InputError& error) {
      if (!skips_bad_) {
        throw InputError("cannot use {}: {}. --skip-bad goes on without such rows", item.name(),
                         error.what());
      }
      log_warning("skipped {}: {}", item.name(), error.what());
      std::memset(values, 0, info_.image_bytes());
      return false;
    }
  }

  Catalogue catalogue_;
  DatasetInfo info_;
  bool skips_bad_;
};

/// For a model that was trained on an array, whose features have no names.
Columns features_by_position(const NamedTable& table, int64_t count) {
  Columns columns = unasked_features(table, {});
  if (std::ssize(columns) == count) return columns;
  throw InputError(
      "it has {} beside any ids, but the model takes {}, and knows no names to choose them by; "
      "keep only those, in the order of the training data",
      count_of(std::ssize(columns), "column"), count);
}

void add_table_to_predict(const Path& file, const NumberFileOptions& options,
                          Catalogue& catalogue) {
  const Shape& shape = options.like.image_shape;
  if (shape.size() == 2 && shape[1] > 1) {
    throw InputError("{} is not a NumPy file, which signals of {} need", file,
                     count_of(shape[1], "channel"));
  }
  std::vector<FeatureColumn> features = feature_columns_in(options.preprocessing);
  const std::string text = use_side_text(file, options.encoding, catalogue);
  with_context(file.string(), [&] {
    const std::vector<std::string> names = transformed(features, &FeatureColumn::name);
    NamedTable table{file, read_feature_table(text, names, names)};
    Columns columns = match_features(table.layout, features);
    table.layout.file = find_id_column(table.layout, "", columns);
    if (features.empty()) {
      columns = features_by_position(table, shape[0]);
      features.resize(columns.size());
    }
    catalogue.add_rows(open_feature_rows(table, columns, features, shape.size() == 2),
                       std::ssize(table.layout.rows), "", {});
  });
}

/// The order of axes under which an array holds samples of that `shape`, or a single one.
std::optional<AxisOrder> axes_for_samples(const Shape& stored, const Shape& shape,
                                          const std::string& asked) {
  Shape as_one = stored;
  as_one.insert(as_one.begin(), 1);
  for (const Shape& rows : {stored, as_one}) {
    for (const std::string layout : {"nc", "nw", "nwc", "ncw"}) {
      if (layout.size() != rows.size() || (!asked.empty() && layout != asked)) continue;
      if (AxisOrder axes(rows, layout); axes.image_shape() == shape) return axes;
    }
  }
  return std::nullopt;
}

void add_array_to_predict(const Path& file, const NumberFileOptions& options,
                          Catalogue& catalogue) {
  const Shape& shape = options.like.image_shape;
  FileSet& files = *catalogue.file_sets.emplace_back(
      is_npy_name(file.native()) ? open_files({file}) : open_archive(file));
  std::vector<std::string> held;
  std::vector<std::pair<NpyArray, AxisOrder>> fitting;
  for (size_t index = 0; index < files.entries().size(); ++index) {
    const NpyArray array({&files, index});
    held.push_back(fmt::format("{} ({})", array.name, format_shape(array.header.shape)));
    if (const auto axes = axes_for_samples(array.header.shape, shape, options.layout))
      fitting.emplace_back(array, *axes);
  }
  if (fitting.size() != 1) {
    throw InputError("{} holds {}{}, but the model takes one array of {}", file, join_first(held),
                     options.layout.empty() ? "" : " in the order " + options.layout,
                     describe_samples(shape));
  }
  const auto& [array, axes] = fitting[0];
  const int64_t rows = element_count(array.header.shape) / element_count(shape);
  catalogue.add_rows(open_npy_rows(array, rows, axes), rows, "", {});
}

}  // namespace

NumberFiles open_number_files(const std::vector<Path>& files, const NumberFileOptions& options) {
  check_encoding(options.encoding);
  Catalogue catalogue;
  for (const Path& file : files) {
    const std::string ending = lowercase(file.extension().string());
    if (ending == ".npy" || ending == ".npz") {
      add_array_to_predict(file, options, catalogue);
    } else if (std::filesystem::is_directory(file) || image_extension_length(file.native()) > 0) {
      throw InputError(
          "{} is no table and no array, but the model takes {}; give a CSV, .npy or HDF5 file",
          file, describe_samples(options.like.image_shape));
    } else {
      add_table_to_predict(file, options, catalogue);
    }
  }
  std::vector<std::string> names = transformed(catalogue.items, [](const Item& item) {
    const std::vector<std::string>& own = item.reader->row_names;
    return own.empty() ? as_utf8(item.name()) : own[item.position];
  });
  return {std::make_unique<NumberRowsDataset>(std::move(catalogue), files, options),
          std::move(names)};
}

}  // namespace convoy
