#pragma once

#include <memory>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"

struct gzFile_s;

namespace convoy {

/// Reads an IDX array of unsigned bytes from start to end, gzipped or not. Throws InputError.
class IdxFile {
 public:
  /// Reads the header, which must give `rank` axes.
  IdxFile(Path path, int rank);

  const Path& path() const { return path_; }
  const Shape& shape() const { return shape_; }

  /// The next `count` values. With the last one, checks that the file ends there and is intact.
  std::vector<uint8_t> read(int64_t count);

 private:
  std::vector<uint8_t> read_exactly(int64_t count);
  int read_some(uint8_t* bytes, int64_t count);
  [[noreturn]] void fail(const std::string& cause) const;

  Path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  Shape shape_;
  int64_t unread_ = 0;
};

}  // namespace convoy
