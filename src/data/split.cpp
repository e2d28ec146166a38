#include "split.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/samples.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/hdf5/chunks.h"
#include "convoy/io/read_pool.h"

namespace convoy {
namespace {

/// From HDF5's names for the axes, as Fuel writes them; empty unless all are known.
std::string labelled_layout(const h5::Array& images) {
  const std::map<std::string, char> letters{{"batch", 'n'}, {"depth", 'd'},   {"height", 'h'},
                                            {"width", 'w'}, {"channel", 'c'}, {"channels", 'c'}};
  const Tree labels = images.attribute("DIMENSION_LABELS");
  std::string layout;
  for (const Tree& label : labels.items()) {
    const auto known = letters.find(label.is(Tree::Kind::text) ? lowercase(label.text()) : "");
    if (known == letters.end()) return "";
    layout += known->second;
  }
  return layout;
}

/// Empty where nothing tells.
std::string find_layout(const h5::Array& images, bool is_caffe) {
  const Tree recorded = images.attribute("layout");
  if (recorded.is(Tree::Kind::text) &&
      lowercase(recorded.text()).find_first_not_of("ndhwc") == std::string::npos) {
    return lowercase(recorded.text());
  }
  if (std::string labelled = labelled_layout(images); !labelled.empty()) return labelled;
  const bool is_from_matlab = !images.attribute("MATLAB_class").is(Tree::Kind::null);
  if (images.shape().size() == 2) {
    const char axis = is_signals_name(Path(images.place().path).filename()) ? 'w' : 'c';
    return is_from_matlab ? std::string{axis, 'n'} : std::string{'n', axis};
  }
  std::string layout = evident_layout(images.shape());
  if (!is_from_matlab) {
    return layout.empty() && is_caffe ? "nchw" : layout;
  }
  // MATLAB's images are H x W x (D x) C x N, and it stores the axes in reverse.
  return layout.ends_with("hw") ? replace_all(layout, "hw", "wh") : "";
}

void check_images(const h5::Array& images) {
  const Shape& shape = images.shape();
  if (images.is_ragged()) {
    images.place().fail("its images differ in size; `convoy convert --size N` makes them alike");
  }
  if (!images.holds_numbers()) images.place().fail("images must be an array of numbers");
  if (shape.size() < 2 || shape.size() > 5) {
    images.place().fail(
        "its shape is {}, but images are N,H,W or N,H,W,C or N,D,H,W,C, and features are N,F",
        format_shape(shape));
  }
  if (element_count(shape) == 0) {
    images.place().fail("it is empty (its shape is {})", format_shape(shape));
  }
}

/// Chunks that were never written take no room, so a small file can have any shape.
void check_size(const Shape& shape, const AxisOrder& axes) {
  const size_t sample_axis = axes.sample_axis();
  const auto refuse = [&](int64_t limit, const char* what) {
    throw InputError("its shape is {}, over the limit of {} {}", format_shape(shape), limit, what);
  };
  if (shape[sample_axis] > input_limit::dataset_rows) {
    refuse(input_limit::dataset_rows, "samples in a file; divide it into shards");
  }
  if (element_count(shape) / shape[sample_axis] > input_limit::sample_values) {
    refuse(input_limit::sample_values, "values in a sample; cut them into smaller ones");
  }
  if (axes.image_shape().back() > input_limit::channels) {
    refuse(input_limit::channels, "channels; check the layout");
  }
}

AxisOrder axes_of(const h5::Array& images, const std::string& asked, bool is_caffe) {
  check_images(images);
  const std::string layout = asked.empty() ? find_layout(images, is_caffe) : asked;
  if (layout.empty()) {
    images.place().fail(
        "its shape {} does not tell which axis holds the channels; give a layout such "
        "as \"nhwc\", \"nchw\" or \"ndhw\", in the job or with --layout",
        format_shape(images.shape()));
  }
  try {
    AxisOrder axes(images.shape(), layout);
    check_size(images.shape(), axes);
    return axes;
  } catch (const InputError& error) {
    images.place().fail(error.what());
  }
}

DType pixel_type_of(const h5::Array& images, const AxisOrder& axes, const Packing& packing) {
  if (packing.is_scaled() || is_features_or_signal(axes.image_shape())) return DType::f32;
  if (images.holds(DType::u8)) return DType::u8;
  return images.holds(DType::u16) ? DType::u16 : DType::f32;
}

}  // namespace

Split::Split(const DatasetLocation& location, int64_t shards)
    : Split(open_dataset_file(location.file), location, shards) {}

Split::Split(h5::File file, const DatasetLocation& location, int64_t shards)
    : StoredSplit(std::move(file)),
      arrays_(find_arrays(*file_, location)),
      images_(file_->array(arrays_.images)),
      axes_(axes_of(images_, location.layout, arrays_.is_caffe)),
      packing_(images_, is_features(axes_.image_shape())),
      unit_pixels_(location.content.unit_pixels) {
  info_ = {.name = fmt::format("{}:{}", location.file.filename(), arrays_.name),
           .rows = arrays_.image_rows.count(images_.shape()[axes_.sample_axis()]),
           .image_shape = axes_.image_shape(),
           .pixel_type = pixel_type_of(images_, axes_, packing_),
           .has_labels = !arrays_.labels.empty(),
           .classes = Path(arrays_.labels).relative_path() == "classes" ? std::vector<std::string>()
                                                                        : class_names(*file_),
           .files = {location.file},
           .chunk_rows = rows_fetched_together(images_, axes_.sample_axis()),
           .chunk_bytes = chunk_bytes(images_)};
  row_bytes_ = info_.image_bytes();
  const bool has_chosen_rows = arrays_.image_rows.range || !arrays_.image_rows.list.empty();
  if (has_chosen_rows && axes_.sample_axis() != 0) {
    images_.place().fail(
        "a Fuel file has its samples along the first axis; give a layout that starts with n");
  }
  if (axes_.is_plain() && !has_chosen_rows) info_.stored_hash = stored_hash_of(images_);
  if (axes_.sample_axis() == 0) images_.read_directly(shards);
  describe_images();
  extras_ = Extras::open(*file_, arrays_, location, axes_, info_, shards);
  concurrency_ = images_.concurrency();
  if (extras_) concurrency_ = std::min(concurrency_, extras_->concurrency());
  if (const std::vector<std::string>& names = location.content.beside_images; !names.empty()) {
    if (has_chosen_rows) images_.place().fail("a Fuel file has no array '{}' to name", names[0]);
    add_named_arrays(location.inputs.empty() ? arrays_.name : split_named_in(location.inputs),
                     names, location.content, shards);
  }
  if (!info_.has_labels) return;
  labels_ = std::make_unique<Labels>(file_->array(arrays_.labels), std::move(arrays_.label_rows),
                                     info_.rows, location.first_label, shards);
  labels_->describe(info_);
}

int64_t Split::rows_across_axes() const {
  constexpr int64_t scattered_read_bytes = 4 << 20;
  return std::clamp<int64_t>(scattered_read_bytes / row_bytes_, 1, info_.rows);
}

void Split::describe_images() {
  info_.reading_bytes = reading_bytes(images_, axes_.sample_axis()) +
                        std::ssize(arrays_.image_rows.list) * int64_t{sizeof(int64_t)};
  info_.decoding_bytes = decoding_bytes(images_);
  const int64_t reordered_rows = axes_.sample_axis() != 0 ? rows_across_axes() : 1;
  info_.scratch_bytes = std::max(scratch_bytes(images_, info_.pixel_type),
                                 axes_.is_plain() ? 0 : reordered_rows * row_bytes_);
  info_.is_compressed = images_.storage().is_filtered;
  info_.refers_elsewhere = images_.storage().is_elsewhere;
}

std::vector<h5::Array*> Split::stored_arrays() {
  std::vector<h5::Array*> arrays = StoredSplit::stored_arrays();
  arrays.push_back(&images_);
  if (extras_) arrays.push_back(&extras_->array());
  if (labels_) arrays.push_back(&labels_->array());
  return arrays;
}

void Split::stop_reading_ahead() {
  StoredSplit::stop_reading_ahead();
  images_.stop_reading_ahead();
}

void Split::drop_cached_pages() {
  StoredSplit::drop_cached_pages();
  images_.drop_cached_pages();
  if (extras_) extras_->array().drop_cached_pages();
}

void Split::require_written() const {
  StoredSplit::require_written();
  if (info_.stored_hash) return;  // `convert` publishes only whole files.
  const Range rows = arrays_.image_rows.reach(info_.rows);
  images_.require_written(rows, axes_.sample_axis());
  if (axes_.sample_axis() == 0 && rows.end == images_.shape()[0]) images_.require_written_end();
  if (extras_) extras_->require_written(rows);
  if (labels_) labels_->require_written(info_.rows);
}

Labels& Split::stored_labels() {
  ensure(labels_ != nullptr, "the split has labels");
  return *labels_;
}

void Split::read(Range rows, RowBuffer& out, int64_t first, int64_t limit) {
  if (auto* images = out.find(field::image, first)) read_images(rows, images);
  if (auto* extras = out.find(info_.extra.name, first)) extras_->read(rows, extras, limit);
  StoredSplit::read(rows, out, first, limit);
  auto* labels = out.find<int32_t>(field::label, first);
  if (labels != nullptr && info_.has_labels) read_classes(rows, labels, limit);
}

void Split::read_classes(Range rows, int32_t* labels, int64_t limit) {
  std::array<double, 1024> values;
  for (int64_t first = rows.begin; first < rows.end; first += std::ssize(values)) {
    const Range part{first, std::min(rows.end, first + std::ssize(values))};
    read_labels(part, values.data());
    for (int64_t row = part.begin; row < part.end; ++row) {
      const double label = values[row - first];
      if (!is_label(label, limit)) stored_labels().refuse(row, label, limit);
      labels[row - rows.begin] = static_cast<int32_t>(label);
    }
  }
}

void Split::read_images(Range rows, std::byte* images) {
  while (!rows.empty()) {
    Range run = arrays_.image_rows.run_at(rows);
    if (axes_.sample_axis() != 0) run.end = std::min(run.end, run.begin + rows_across_axes());
    read_run(run, images);
    decode_pixels(run.begin, std::span(images, run.size() * row_bytes_));
    rows.begin += run.size();
    images += run.size() * row_bytes_;
  }
}

void Split::decode_pixels(int64_t stored_row, std::span<std::byte> pixels) {
  if (!packing_.changes_values() && info_.pixel_type != DType::f32) return;
  const DecodingTurn turn;
  packing_.unpack(info_.pixel_type, pixels.data(), std::ssize(pixels) / size_of(info_.pixel_type));
  if (info_.pixel_type == DType::f32) check_reals(stored_row, pixels);
}

bool Split::read_scattered(Range rows, RowBuffer& out, std::span<const int64_t> places,
                           int64_t limit) {
  const Range run = arrays_.image_rows.run_at(rows);
  const bool has_more = extras_ || !info_.arrays.empty();
  if (has_more || packing_.changes_values() || !axes_.is_plain() || run.size() < rows.size())
    return false;
  std::array<std::byte*, most_scattered_rows> images;
  std::byte* const first_image = out.find(field::image);
  for (int64_t i = 0; i < rows.size(); ++i) images.at(i) = first_image + places[i] * row_bytes_;
  if (!images_.read_scattered(run.begin, info_.pixel_type, std::span(images).first(rows.size())))
    return false;
  if (info_.pixel_type == DType::f32) {
    const DecodingTurn turn;
    for (int64_t i = 0; i < run.size(); ++i) {
      check_reals(run.begin + i, std::span(images[i], row_bytes_));
    }
  }
  std::array<int32_t, most_scattered_rows> labels{};
  if (info_.has_labels) read_classes(rows, labels.data(), limit);
  auto* all_labels = out.find<int32_t>(field::label);
  for (int64_t i = 0; i < rows.size(); ++i) all_labels[places[i]] = labels[i];
  return true;
}

void Split::read_run(Range stored, std::byte* images) {
  const int64_t value_bytes = size_of(info_.pixel_type);
  if (axes_.sample_axis() != 0) {
    const ReadScratch unordered(stored.size() * row_bytes_);
    images_.read(stored, info_.pixel_type, unordered.data(), axes_.sample_axis());
    const DecodingTurn turn;
    return axes_.reorder(unordered.data(), stored.size(), value_bytes, images);
  }
  // In one read, so that each chunk is decoded once.
  images_.read(stored, info_.pixel_type, images);
  if (axes_.is_plain()) return;
  const ReadScratch unordered(row_bytes_);
  const DecodingTurn turn;
  for (int64_t row = 0; row < stored.size(); ++row) {
    std::copy_n(images + row * row_bytes_, row_bytes_, unordered.data());
    axes_.reorder(unordered.data(), 1, value_bytes, images + row * row_bytes_);
  }
}

void Split::check_reals(int64_t stored_row, std::span<const std::byte> pixels) const {
  for (int64_t offset = 0; offset < std::ssize(pixels); offset += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &pixels[offset], sizeof value);
    if (unit_pixels_ ? value >= 0 && value <= 1 : std::isfinite(value)) continue;
    if (std::isnan(value) && is_features(info_.image_shape)) continue;  // It is missing.
    const int64_t row = stored_row + offset / row_bytes_;
    if (std::isfinite(value)) {
      images_.place().fail(
          "row {} has the pixel {}, but \"bce\" needs pixels from 0 to 1; scale them, "
          "or set loss = \"l2\"",
          row, value);
    }
    images_.place().fail(
        "row {} has a {} that is NaN or infinite as float32; repair or remove that row", row,
        is_features_or_signal(info_.image_shape) ? "value" : "pixel");
  }
}

}  // namespace convoy
