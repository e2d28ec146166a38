#pragma once

#include <cstddef>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"

namespace convoy {

/// A file that stays open, so that it may be removed or replaced meanwhile. Failures throw as
/// fail_to_read() does.
class MappedFile {
 public:
  explicit MappedFile(Path path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  int64_t size() const { return size_; }
  void read(Range bytes, void* destination) const;

  /// Read-only pages, which processes share and the kernel may drop. Only this call takes address
  /// space, which some schedulers limit.
  const std::byte* map(Range bytes) const;

 private:
  void require_inside(Range bytes) const;

  Path path_;
  int descriptor_;
  int64_t size_ = 0;
  mutable void* start_ = nullptr;
};

}  // namespace convoy
