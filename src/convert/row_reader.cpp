#include "row_reader.h"

namespace convoy {
namespace {

class RowReader final : public Reader {
 public:
  RowReader(const ArrayFile& file, const RowFormat& format)
      : file_(file),
        format_(format),
        row_bytes_(format.label_bytes +
                   element_count(format.axes.image_shape()) * format.type.bytes) {}

  std::string fetch(int64_t row) override {
    try {
      return read_row(row);
    } catch (const InputError& error) {  // The file is damaged, and not just this row.
      throw Error(
          cat("cannot read ", file_.name(), ": ", error.what(), "; download or copy it again"),
          ExitStatus::bad_input);
    }
  }

  Image decode(int64_t /*row*/, std::string_view fetched, int64_t /*size*/) const override {
    return image_of_row(fetched.substr(format_.label_bytes), format_.type, format_.axes);
  }

  std::string name_of(int64_t row) const override { return cat("row ", row, " of ", file_.name()); }

 private:
  std::string read_row(int64_t row) {
    if (!stream_ || row < next_row_) {
      stream_ = file_.open();
      stream_->read_exactly(format_.header_bytes);
      next_row_ = 0;
    }
    std::string bytes;
    for (; next_row_ <= row; ++next_row_) bytes = stream_->read_exactly(row_bytes_);
    if (next_row_ == format_.rows) {
      require_end(*stream_);
      stream_.reset();
    }
    return bytes;
  }

  ArrayFile file_;
  RowFormat format_;
  int64_t row_bytes_;
  std::unique_ptr<Stream> stream_;
  int64_t next_row_ = 0;
};

}  // namespace

std::unique_ptr<Reader> open_rows(const ArrayFile& file, const RowFormat& format) {
  try {
    format.type.check();
    check_pixel_count(format_of_shape(format.axes.image_shape(), DType::u8));
  } catch (const InputError& error) {
    throw InputError(cat("cannot convert an image of ", file.name(), ": ", error.what()));
  }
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
