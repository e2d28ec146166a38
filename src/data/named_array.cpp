#include "named_array.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/input_limits.h"
#include "convoy/io/hdf5/chunks.h"
#include "convoy/io/read_pool.h"
#include "convoy/io/unaligned.h"

namespace convoy {
namespace {

Shape checked_row_shape(const h5::Array& array) {
  const Shape& shape = array.shape();
  if (!array.holds_numbers()) array.place().fail("it must be an array of numbers");
  if (shape.empty() || element_count(shape) == 0) {
    array.place().fail("its shape is [{}], but it needs a row of values for each sample",
                       format_shape(shape));
  }
  Shape row(shape.begin() + 1, shape.end());
  if (shape[0] > input_limit::dataset_rows || element_count(row) > input_limit::sample_values) {
    array.place().fail("its shape is {}, over the limit of {} rows, or of {} values in a row",
                       format_shape(shape), input_limit::dataset_rows, input_limit::sample_values);
  }
  return row;
}

DType type_in_memory(const h5::Array& array, const Packing& packing) {
  if (array.holds_reals() || packing.is_scaled()) return DType::f32;
  return array.holds(DType::u8) ? DType::u8 : DType::i32;
}

}  // namespace

NamedArray::NamedArray(h5::Array array, const std::string& name, const RowContent& content,
                       int64_t shards)
    : array_(std::move(array)),
      packing_(array_, true),
      field_{field::of_array(name), checked_row_shape(array_), type_in_memory(array_, packing_)} {
  if (content.indices.contains(name)) indices_ = content.indices.at(name);
  array_.read_directly(shards);
}

void NamedArray::describe(DatasetInfo& info) const {
  info.arrays.push_back(field_);
  info.reading_bytes += reading_bytes(array_);
  info.decoding_bytes = std::max(info.decoding_bytes, decoding_bytes(array_));
  info.scratch_bytes = std::max(info.scratch_bytes, scratch_bytes(array_, field_.dtype));
  info.is_compressed = info.is_compressed || array_.storage().is_filtered;
  info.refers_elsewhere = info.refers_elsewhere || array_.storage().is_elsewhere;
}

void NamedArray::read(Range rows, std::byte* out) {
  array_.read(rows, field_.dtype, out);
  if (field_.dtype == DType::u8 && !indices_) return;
  const int64_t width = element_count(field_.shape);
  const int64_t count = rows.size() * width;
  const DecodingTurn turn;
  if (field_.dtype == DType::f32) packing_.unpack(DType::f32, out, count);
  for (int64_t row = rows.begin, i = 0; row < rows.end; ++row) {
    for (const int64_t end = i + width; i < end; ++i) {
      if (field_.dtype == DType::u8) {
        check_integer(row, load_unaligned<uint8_t>(out, i));
      } else if (field_.dtype == DType::i32) {
        check_integer(row, load_unaligned<int32_t>(out, i));
      } else if (!std::isfinite(load_unaligned<float>(out, i))) {
        array_.place().fail(
            "row {} has a value that is missing, NaN or infinite as float32; repair or remove that "
            "row",
            row);
      }
    }
  }
}

void NamedArray::check_integer(int64_t row, int64_t value) const {
  if (std::abs(value) > largest_exact_integer) {
    array_.place().fail(
        "row {} has an integer beyond {}, which a module cannot be given exactly; number such "
        "values from 0, or store them as floats",
        row, largest_exact_integer);
  }
  if (!indices_ || (value >= 0 && value < indices_->count) || value == indices_->ignored) return;
  array_.place().fail(
      "row {} has {}, but the module's embedding or classes run from 0 to {}; number the values "
      "from 0, or enlarge the module",
      row, value, indices_->count - 1);
}

}  // namespace convoy
