// Files that hold images of one size, one after the other.
#pragma once

#include "catalogue.h"
#include "convoy/base/error_context.h"
#include "convoy/io/image/values.h"

namespace convoy {

/// One file of a set, gzipped or not.
struct ArrayFile {
  FileSet* files = nullptr;
  size_t index = 0;

  std::string name() const { return files->name_of(index); }
  const FileEntry& entry() const { return files->entries()[index]; }
  std::string_view base() const { return base_name(entry().path); }

  /// Returns use(stream), and adds the file's name to an InputError.
  template <class Use>
  auto read(const Use& use) const {
    return while_reading(name(), [&] { return use(*open()); });
  }

  std::unique_ptr<Stream> open() const { return inflated(files->open(index)); }
};

/// Reads the rows of an array that follows a header, each in C order. Ascending rows are quickest.
/// Failures throw InputError with only the cause.
class RowStream {
 public:
  /// `shape` has the rows first. In Fortran order each row is spread over the whole file, which is
  /// then read once for every 512 MiB of rows.
  RowStream(const ArrayFile& file, int64_t header_bytes, const Shape& shape, int64_t value_bytes,
            bool is_fortran);

  std::string read(int64_t row);

  /// The same, but a failure ends the conversion: the file is damaged, and not just this row.
  std::string read_or_stop(int64_t row);

 private:
  std::unique_ptr<Stream> open_values() const;
  std::string read_in_order(int64_t row);
  void load_block(int64_t first_row);
  std::string gather_from_block(int64_t row) const;

  ArrayFile file_;
  int64_t header_bytes_;
  int64_t rows_;
  Shape row_shape_;
  int64_t value_bytes_;
  bool is_fortran_;

  std::unique_ptr<Stream> stream_;
  int64_t next_row_ = 0;

  Range block_rows_;
  std::string block_;  // In Fortran order, so the rows vary fastest.
};

struct RowFormat {
  int64_t header_bytes = 0;  ///< Before the first row.
  int64_t label_bytes = 0;   ///< Before each row's pixels.
  int64_t rows = 0;
  ValueType type;
  AxisOrder axes;
  Shape fortran_shape;  ///< The array's, if it is in Fortran order; else empty.
};

/// Throws InputError, naming the file, where such rows are no images.
std::unique_ptr<Reader> open_rows(const ArrayFile& file, const RowFormat& format);

/// Reading on to the end also verifies checksums. Throws InputError with only the cause.
void require_end(Stream& stream);

}  // namespace convoy
