// Any HDF5 file that training reads, and Fuel's images of varying size.
#include "codec.h"
#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/data/describe.h"
#include "convoy/data/names.h"
#include "convoy/data/ragged.h"
#include "source.h"
#include "values.h"

namespace convoy {
namespace {

class DatasetReader final : public Reader {
 public:
  explicit DatasetReader(std::unique_ptr<Dataset> dataset)
      : dataset_(std::move(dataset)), info_(dataset_->info()) {}

  std::string fetch(int64_t row) override {
    std::string pixels(info_.image_bytes(), '\0');
    int32_t label = 0;
    dataset_->read({row, row + 1}, reinterpret_cast<std::byte*>(pixels.data()), &label);
    return pixels;
  }

  Image decode(int64_t /*row*/, std::string_view fetched, int64_t /*size*/) const override {
    const ValueType type{info_.pixel_type == DType::f32 ? 'f' : 'u', size_of(info_.pixel_type)};
    return image_of_values(fetched, type, format_of_shape(info_.image_shape, info_.pixel_type));
  }

  std::string name_of(int64_t row) const override { return cat("row ", row, " of ", info_.name); }

 private:
  std::unique_ptr<Dataset> dataset_;
  DatasetInfo info_;
};

class RaggedReader final : public Reader {
 public:
  RaggedReader(std::unique_ptr<RaggedSplit> split, std::string name)
      : split_(std::move(split)), name_(std::move(name)) {}

  /// The pixels, and then a line with their shape.
  std::string fetch(int64_t row) override {
    const RaggedImage image = split_->read(row);
    return cat(image.pixels, '\n', image.shape.empty() ? "" : format_shape(image.shape));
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

  std::string name_of(int64_t row) const override { return cat("row ", row, " of ", name_); }

 private:
  std::unique_ptr<RaggedSplit> split_;
  std::string name_;
};

void warn_of_extras(const DatasetLocation& location) {
  const Tree description = describe_dataset(location);
  for (const Tree& extra : description.at("splits").at(location.split).at("extras").items()) {
    log_warning(cat("left out the ", extra.text(), " of ", location.file, ':', location.split));
  }
}

void check_rows_of(const std::string& name, int64_t rows) {
  try {
    check_row_count(rows);
  } catch (const InputError& error) {
    throw InputError(cat("cannot convert ", name, ": ", error.what()));
  }
}

void add_hdf5_split(const DatasetLocation& location, Catalogue& catalogue) {
  const bool wants_labels = location.content.kind == RowContent::Kind::label;
  const std::string name = cat(location.file, ':', location.split);
  const auto labels_of = [&](const std::vector<int32_t>& numbers,
                             const std::vector<std::string>& classes) {
    if (!wants_labels || numbers.empty()) return std::vector<int32_t>();
    return catalogue.numbered_labels({numbers.begin(), numbers.end()}, classes, name);
  };
  if (std::unique_ptr<RaggedSplit> ragged = RaggedSplit::open(location)) {
    const int64_t rows = ragged->rows();
    check_rows_of(name, rows);
    const std::vector<int32_t> labels = labels_of(ragged->labels(), {});
    return catalogue.add_rows(std::make_unique<RaggedReader>(std::move(ragged), name), rows,
                              location.split, labels);
  }
  std::unique_ptr<Dataset> dataset = open_dataset(location);
  const DatasetInfo info = dataset->info();
  check_rows_of(name, info.rows);
  dataset->require_written();
  warn_of_extras(location);
  catalogue.add_rows(std::make_unique<DatasetReader>(std::move(dataset)), info.rows, location.split,
                     labels_of(read_labels(location), info.classes));
}

}  // namespace

void add_hdf5_file(const Path& file, const ConvertOptions& options, Catalogue& catalogue) {
  DatasetLocation location{.file = file, .inputs = options.inputs, .layout = options.layout};
  const bool wants_labels = options.labels != std::vector<std::string>{"none"};
  if (!wants_labels) location.content.kind = RowContent::Kind::nothing;
  if (wants_labels && options.labels.size() == 1) {
    location.labels = options.labels[0];
    catalogue.used_labels.insert(location.labels);
  }
  report_left_out("arrays that lie in no split", stray_images_of(location));
  const std::string asked = location.labels;
  const std::vector<std::string> splits = splits_of(location);
  for (const std::string& split : splits) {
    const bool is_of_another =
        splits.size() > 1 && is_split_name(asked) && split_named_in(asked) != split_named_in(split);
    location.labels = is_of_another ? "" : asked;
    location.split = split;
    add_hdf5_split(location, catalogue);
  }
  catalogue.kinds.insert("HDF5");
}

}  // namespace convoy
