#include "row_reader.h"
#include "convoy/base/samples.h"

#include <cmath>
#include <limits>
#include <utility>

namespace convoy {
namespace {

RowStream stream_of_rows(const ArrayFile& file, const RowFormat& format) {
  if (!format.fortran_shape.empty()) {
    return {file, format.header_bytes, format.fortran_shape, format.type.bytes, true};
  }
  const int64_t row_bytes =
      format.label_bytes + element_count(format.axes.image_shape()) * format.type.bytes;
  return {file, format.header_bytes, {format.rows, row_bytes}, 1, false};
}

/// Features or a signal as float32, channels last. Integers keep their numbers, and only a feature
/// may be missing.
Image numbers_of_row(std::string_view stored, const ValueType& type, const AxisOrder& axes) {
  std::vector<double> values(element_count(axes.image_shape()));
  read_values(stored, type, values);
  const std::vector<float> numbers = transformed(values, [&](double value) {
    if (std::isnan(value) && is_features(axes.image_shape())) return NAN;
    if (std::abs(value) <= std::numeric_limits<float>::max()) return static_cast<float>(value);
    throw InputError("it has a value that is NaN or infinite as float32");
  });
  Image row(format_of_shape(axes.image_shape(), DType::f32));
  row.is_measurement = true;
  axes.reorder(reinterpret_cast<const std::byte*>(numbers.data()), 1, sizeof(float),
               reinterpret_cast<std::byte*>(row.bytes.data()));
  return row;
}

class RowReader final : public Reader {
 public:
  RowReader(const ArrayFile& file, const RowFormat& format)
      : Reader(file.name()), format_(format), rows_(stream_of_rows(file, format)) {
    if (is_features_or_signal(format.axes.image_shape())) numbers_shape = format.axes.image_shape();
  }

  std::string fetch(int64_t row) override { return rows_.read_or_stop(row); }

  Image decode(int64_t /*row*/, std::string_view fetched, int64_t /*size*/) const override {
    if (!numbers_shape.empty()) return numbers_of_row(fetched, format_.type, format_.axes);
    return image_of_row(fetched.substr(format_.label_bytes), format_.type, format_.axes);
  }

 private:
  RowFormat format_;
  RowStream rows_;
};

}  // namespace

RowStream::RowStream(const ArrayFile& file, int64_t header_bytes, const Shape& shape,
                     int64_t value_bytes, bool is_fortran)
    : file_(file),
      header_bytes_(header_bytes),
      rows_(shape.at(0)),
      row_shape_(shape.begin() + 1, shape.end()),
      value_bytes_(value_bytes),
      is_fortran_(is_fortran) {}

std::string RowStream::read_or_stop(int64_t row) {
  try {
    return read(row);
  } catch (const InputError& error) {
    throw Error(ExitStatus::bad_input, "cannot read {}: {}; download or copy it again",
                file_.name(), error.what());
  }
}

std::string RowStream::read(int64_t row) {
  if (!is_fortran_) return read_in_order(row);
  if (row < block_rows_.begin || row >= block_rows_.end) load_block(row);
  std::string bytes = gather_from_block(row);
  if (row + 1 == rows_) {
    block_rows_ = {};
    std::string().swap(block_);
  }
  return bytes;
}

std::unique_ptr<Stream> RowStream::open_values() const {
  std::unique_ptr<Stream> stream = file_.open();
  stream->read_exactly(header_bytes_);
  return stream;
}

std::string RowStream::read_in_order(int64_t row) {
  if (!stream_ || row < next_row_) {
    stream_.reset();
    stream_ = open_values();
    next_row_ = 0;
  }
  const int64_t row_bytes = checked_mul(element_count(row_shape_), value_bytes_);
  std::string bytes;
  for (; next_row_ <= row; ++next_row_) bytes = stream_->read_exactly(row_bytes);
  if (next_row_ == rows_) {
    require_end(*stream_);
    stream_.reset();
  }
  return bytes;
}

void RowStream::load_block(int64_t first_row) {
  constexpr int64_t most_block_bytes = 512 << 20;
  const int64_t values = element_count(row_shape_);
  const int64_t most_rows = std::max<int64_t>(most_block_bytes / value_bytes_ / values, 1);
  const Range rows{first_row, std::min(first_row + most_rows, rows_)};
  const std::unique_ptr<Stream> stream = open_values();
  block_rows_ = {};
  block_.clear();
  block_.reserve(std::min(rows.size() * values * value_bytes_, stream->declared_bytes()));
  for (int64_t value = 0; value < values; ++value) {
    block_.append(stream->read_exactly(rows_ * value_bytes_), rows.begin * value_bytes_,
                  rows.size() * value_bytes_);
  }
  require_end(*stream);
  block_rows_ = rows;
}

std::string RowStream::gather_from_block(int64_t row) const {
  Shape strides;  // in the block, in bytes
  int64_t stride = block_rows_.size() * value_bytes_;
  for (const int64_t extent : row_shape_) strides.push_back(std::exchange(stride, stride * extent));
  Shape index(row_shape_.size());
  int64_t from = (row - block_rows_.begin) * value_bytes_;
  std::string bytes(element_count(row_shape_) * value_bytes_, '\0');
  for (int64_t to = 0; to < std::ssize(bytes); to += value_bytes_) {
    std::copy_n(&block_[from], value_bytes_, &bytes[to]);
    for (size_t axis = index.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < row_shape_[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return bytes;
}

std::unique_ptr<Reader> open_rows(const ArrayFile& file, const RowFormat& format) {
  with_context(fmt::format("cannot convert an image of {}", file.name()), [&] {
    format.type.check();
    check_pixel_count(format_of_shape(format.axes.image_shape(), DType::u8));
  });
  // A damaged header could claim more rows than there is memory to list.
  constexpr int64_t unverified_rows = 1 << 22;
  auto reader = std::make_unique<RowReader>(file, format);
  if (format.rows > unverified_rows) reader->fetch(format.rows - 1);
  return reader;
}

void require_end(Stream& stream) {
  if (!stream.read_up_to(1).empty()) throw InputError("it is longer than its header says");
}

}  // namespace convoy
