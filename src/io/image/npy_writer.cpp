#include "convoy/io/image/npy_writer.h"

#include <cerrno>
#include <system_error>

#include "convoy/base/error.h"

namespace convoy {

NpyWriter::NpyWriter(const Path& path)
    : path_(path), file_(path), stream_(file_.temporary(), std::ios::binary) {
  write_header();
}

void NpyWriter::add_row(std::span<const float> row) {
  ensure(rows_++ == 0 || columns_ == std::ssize(row), "an array's rows have one length");
  columns_ = std::ssize(row);
  stream_.write(reinterpret_cast<const char*>(row.data()), std::ssize(std::as_bytes(row)));
  require_written();
}

void NpyWriter::publish() {
  stream_.seekp(0);
  write_header();
  stream_.close();
  require_written();
  file_.publish();
}

/// Version 1.0, padded to 128 bytes whatever the shape.
void NpyWriter::write_header() {
  constexpr char text_bytes = 118;
  const std::string text = fmt::format(
      "{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows_, columns_);
  stream_ << "\x93NUMPY\x01" << '\0' << text_bytes << '\0'
          << fmt::format("{:<{}}\n", text, text_bytes - 1);
  require_written();
}

void NpyWriter::require_written() const {
  if (stream_.fail()) {
    throw Error("cannot write {}: {}", path_, std::generic_category().message(errno));
  }
}

}  // namespace convoy
