// Files that hold images of one size, one after the other.
#pragma once

#include "catalogue.h"
#include "convoy/base/error.h"
#include "values.h"

namespace convoy {

/// One file of a set, gzipped or not.
struct ArrayFile {
  FileSet* files = nullptr;
  size_t index = 0;

  std::string name() const { return files->name_of(index); }
  std::string_view base() const { return base_name(files->entries()[index].path); }

  /// Returns use(stream), and adds the file's name to an InputError.
  template <class Use>
  auto read(const Use& use) const {
    try {
      return use(*open());
    } catch (const InputError& error) {
      throw InputError(cat("cannot read ", name(), ": ", error.what()));
    }
  }

  std::unique_ptr<Stream> open() const { return inflated(files->open(index)); }
};

struct RowFormat {
  int64_t header_bytes = 0;  ///< Before the first row.
  int64_t label_bytes = 0;   ///< Before each row's pixels.
  int64_t rows = 0;
  ValueType type;
  AxisOrder axes;
};

/// Throws InputError, naming the file, where such rows are no images.
std::unique_ptr<Reader> open_rows(const ArrayFile& file, const RowFormat& format);

/// Reading on to the end also verifies checksums. Throws InputError with only the cause.
void require_end(Stream& stream);

}  // namespace convoy
