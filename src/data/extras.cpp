#include "extras.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/hdf5/chunks.h"
#include "convoy/io/read_pool.h"

namespace convoy {
namespace {

using Content = RowContent::Kind;

constexpr int64_t extra_values_per_read = 1 << 14;
constexpr int64_t captions_per_read = 256;
/// HDF5 caches the heaps in which texts lie.
constexpr int64_t text_cache_bytes = 8 << 20;

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

h5::Array find_extra_array(const h5::File& file, const Arrays& arrays,
                           const DatasetLocation& location) {
  const Content kind = location.content.kind;
  if (!location.labels.empty()) return file.array(location.labels);
  const char* name =
      kind == Content::targets ? "targets" : (kind == Content::mask ? "masks" : "captions");
  const std::string path = Path(arrays.images).parent_path() / name;
  if (file.kind_of(path) == h5::Kind::array) return file.array(path);
  const std::string other = kind == Content::targets ? find_targets(file, arrays.images) : "";
  if (!other.empty()) return file.array(other);
  throw InputError(
      "{} has no array {}, which this task needs; {}, or name another array as `labels`",
      file.place().file, path,
      fmt::format("convert it with {}",
                  kind == Content::targets ? "--target-column" : fmt::format("--{}", name)));
}

/// Nothing for captions and for vectors of targets, which have no positions.
std::optional<AxisOrder> axes_of_extra(const h5::Array& array, const RowContent& content,
                                       const AxisOrder& image_axes) {
  if (content.kind == Content::captions) return std::nullopt;
  std::optional<AxisOrder> axes = image_axes.order_of_maps(array.shape());
  if (!axes && array.shape().size() > 2 && !image_axes.keeps_positions()) {
    array.place().fail(
        "its shape {} does not match the images' layout; store it with the same axes "
        "as the images, with or without the channel axis",
        format_shape(array.shape()));
  }
  return axes;
}

/// One row's shape, once it is turned. It has a channel axis only if the array has.
Shape row_shape(const Shape& stored, const std::optional<AxisOrder>& axes) {
  if (!axes) return {stored.begin() + 1, stored.end()};
  Shape row = axes->image_shape();
  row.resize(stored.size() - 1);
  return row;
}

void describe_extra(const h5::Array& array, const Shape& row, const RowContent& content,
                    DatasetInfo& info) {
  if (content.kind == Content::captions) {
    if (!array.holds_text()) array.place().fail("captions must be texts");
    info.extra = {field::captions, {content.words}, DType::i32};
    info.reading_bytes += text_cache_bytes;
    return;
  }
  if (!array.holds_numbers()) array.place().fail("it must be an array of numbers");
  if (content.kind == Content::targets) {
    info.extra = {field::targets, row.empty() ? Shape{1} : row, DType::f32};
    return;
  }
  const Shape positions(info.image_shape.begin(), info.image_shape.end() - 1);
  if (without_ones(row) != without_ones(positions)) {
    array.place().fail(
        "its shape is {}, but a mask has one class number for each of an image's {} positions",
        format_shape(array.shape()), format_shape(positions));
  }
  info.extra = {field::mask, positions, DType::u16};
  info.extra.shape.push_back(1);
}

/// Letters and digits of ASCII, and all else that UTF-8 has.
bool is_word_byte(char byte) {
  return static_cast<unsigned char>(byte) > 127 || has_only({&byte, 1}, "");
}

}  // namespace

std::unique_ptr<Extras> Extras::open(const h5::File& file, const Arrays& arrays,
                                     const DatasetLocation& location, const AxisOrder& image_axes,
                                     DatasetInfo& info, int64_t shards) {
  const RowContent& content = location.content;
  if (content.kind == Content::label || content.kind == Content::nothing) return nullptr;
  h5::Array array = find_extra_array(file, arrays, location);
  const Shape& shape = array.shape();
  const int64_t stored = file.array(arrays.images).shape()[0];
  const bool is_whole = !arrays.image_rows.range && arrays.image_rows.list.empty();
  std::optional<AxisOrder> axes = axes_of_extra(array, content, image_axes);
  const int64_t rows = shape.empty() ? 0 : shape[axes ? axes->sample_axis() : 0];
  if (rows == 0 || rows != (is_whole ? info.rows : stored) || element_count(shape) == 0) {
    array.place().fail("its shape is {}, but it needs a row for each of {}", format_shape(shape),
                       count_of(is_whole ? info.rows : stored, "image"));
  }
  describe_extra(array, row_shape(shape, axes), content, info);
  if (axes && axes->is_plain()) axes.reset();
  const int64_t width = element_count(shape) / rows;
  const int64_t most = content.kind == Content::captions ? input_limit::captions_per_image
                                                         : input_limit::sample_values;
  if (width > most) {
    array.place().fail("its shape is {}, over the limit of {} values in a row", format_shape(shape),
                       most);
  }
  if (!axes || axes->sample_axis() == 0) array.read_directly(shards);
  auto extras = std::make_unique<Extras>(std::move(array), arrays.image_rows, location, width,
                                         std::move(axes));
  extras->add_memory_to(info);
  return extras;
}

Extras::Extras(h5::Array array, RowChoice choice, const DatasetLocation& location, int64_t width,
               std::optional<AxisOrder> axes)
    : array_(std::move(array)),
      packing_(array_),
      choice_(std::move(choice)),
      content_(location.content),
      masks_(array_, location),
      width_(width),
      axes_(std::move(axes)) {
  const int64_t values =
      content_.kind == Content::captions ? captions_per_read : extra_values_per_read;
  // A read of less than a chunk could decode the chunk again for its other rows.
  const int64_t chunk =
      array_.concurrency() == Concurrency::across_reads ? rows_fetched_together(array_, 0) : 1;
  rows_per_read_ = round_up(std::max<int64_t>(values / width_, 1), chunk);
}

Concurrency Extras::concurrency() const {
  if (array_.concurrency() != Concurrency::none) return array_.concurrency();
  return slab_rows(array_, sample_axis()) > 0 ? Concurrency::within_a_read
                                              : Concurrency::across_reads;
}

void Extras::add_memory_to(DatasetInfo& info) const {
  info.reading_bytes +=
      reading_bytes(array_, sample_axis()) + std::ssize(choice_.list) * int64_t{sizeof(int64_t)};
  info.decoding_bytes = std::max(info.decoding_bytes, decoding_bytes(array_));
  const int64_t values = checked_mul(std::min(rows_per_read_, info.rows), width_);
  info.scratch_bytes =
      std::max(info.scratch_bytes, checked_mul(values, (axes_ ? 2 : 1) * int64_t{sizeof(double)}) +
                                       scratch_bytes(array_, std::nullopt));
  info.is_compressed = info.is_compressed || array_.storage().is_filtered;
  info.refers_elsewhere = info.refers_elsewhere || array_.storage().is_elsewhere;
}

void Extras::read(Range rows, std::byte* out, int64_t limit) {
  const int64_t value_bytes = size_of(content_.kind == Content::mask ? DType::u16 : DType::f32);
  while (!rows.empty()) {
    Range run = choice_.run_at(rows);
    run.end = std::min(run.end, round_up(run.begin + 1, rows_per_read_));
    if (content_.kind == Content::captions) {
      read_captions(run, reinterpret_cast<int32_t*>(out));
      out += run.size() * content_.words * size_of(DType::i32);
    } else {
      read_numbers(run, limit, out);
      out += run.size() * width_ * value_bytes;
    }
    rows.begin += run.size();
  }
}

void Extras::read_numbers(Range stored, int64_t limit, std::byte* out) {
  const int64_t bytes = stored.size() * width_ * int64_t{sizeof(double)};
  const ReadScratch as_stored(bytes);
  const ReadScratch reordered(axes_ ? bytes : 0);
  array_.read(stored, as_stored.data<double>(), sample_axis());
  const DecodingTurn turn;
  if (axes_) axes_->reorder(as_stored.data(), stored.size(), sizeof(double), reordered.data());
  const auto* values = (axes_ ? reordered : as_stored).data<double>();
  const int64_t row_bytes =
      width_ * size_of(content_.kind == Content::mask ? DType::u16 : DType::f32);
  for (int64_t i = 0; i < stored.size(); ++i) {
    decode(stored.begin + i, std::span(values + i * width_, width_), limit, out + i * row_bytes);
  }
}

void Extras::decode(int64_t stored_row, std::span<const double> values, int64_t limit,
                    std::byte* out) {
  if (content_.kind == Content::targets) {
    write_targets(stored_row, values, reinterpret_cast<float*>(out));
  } else {
    masks_.decode(stored_row, values, limit, reinterpret_cast<uint16_t*>(out));
  }
}

void Extras::read_captions(Range stored, int32_t* out) const {
  const Tree captions = [&] {
    const StorageWait waiting;
    return array_.read_list(stored);
  }();
  for (int64_t i = 0; i < stored.size(); ++i) {
    write_words(std::span(captions.items()).subspan(i * width_, width_), out + i * content_.words);
  }
}

void Extras::write_targets(int64_t row, std::span<const double> values, float* out) const {
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const auto target = static_cast<float>(packing_.value_of(values[i]));
    if (std::isinf(target)) {
      array_.place().fail(
          "row {} has a target that is infinite as float32; repair it, or store NaN if it is not "
          "known",
          row);
    }
    if (std::isnan(target) && !content_.missing_targets) {
      array_.place().fail("row {} has a target that is NaN; repair or remove that row", row);
    }
    if (content_.unit_targets && (target < 0 || target > 1)) {
      array_.place().fail(
          "row {} has the target {}, but binary cross-entropy needs targets from 0 to 1", row,
          values[i]);
    }
    // NaN has many bit patterns, and the fingerprint hashes bits.
    out[i] = std::isnan(target) ? NAN : target;
  }
}

void Extras::write_words(std::span<const Tree> captions, int32_t* out) const {
  int64_t count = 0;
  for (const Tree& caption : captions) {
    const std::string text = lowercase(caption.text());
    auto end = text.begin();
    while (count < content_.words) {
      const auto begin = std::find_if(end, text.end(), is_word_byte);
      if (begin == text.end()) break;
      end = std::find_if_not(begin, text.end(), is_word_byte);
      const uint64_t hash = hash64(0, std::string_view(begin, end));
      out[count++] = static_cast<int32_t>(hash % content_.buckets);
    }
  }
  std::fill(out + count, out + content_.words, -1);
}

}  // namespace convoy
